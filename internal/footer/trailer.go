package footer

import (
	"encoding/binary"
	"errors"
	"io"
)

// A plain Parquet file begins and ends with Magic; one with an encrypted footer, with EncryptedMagic.
const (
	Magic          = "PAR1"
	EncryptedMagic = "PARE"
)

// TrailerLen is the bytes after the footer: its length, and the magic.
const TrailerLen = 8

// The reasons for which Locate finds no footer in a file that it could read.
var (
	ErrMissing   = errors.New("the file has no Parquet footer")
	ErrEncrypted = errors.New("the file is encrypted, and pcfs does not read encrypted Parquet")
)

// Locate reads the trailer of a file of size bytes, and returns where its
// footer lies. The length is within the file, and has no other bound.
func Locate(file io.ReaderAt, size int64) (start, length int64, err error) {
	room := size - int64(len(Magic)) - TrailerLen
	if room < 0 {
		return 0, 0, ErrMissing
	}
	var trailer [TrailerLen]byte
	if n, err := file.ReadAt(trailer[:], size-TrailerLen); n < TrailerLen {
		return 0, 0, err
	}
	length = int64(binary.LittleEndian.Uint32(trailer[:]))
	switch magic := string(trailer[4:]); {
	case magic == EncryptedMagic:
		return 0, 0, ErrEncrypted
	case magic != Magic || length > room:
		return 0, 0, ErrMissing
	}
	return size - TrailerLen - length, length, nil
}
