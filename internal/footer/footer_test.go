package footer_test

import (
	"errors"
	"io"
	"runtime"
	"strings"
	"testing"

	"pcfs/internal/footer"
)

func TestLocate(t *testing.T) {
	if start, length, err := footer.Locate(strings.NewReader("PAR1rowsabc\x03\x00\x00\x00PAR1"), 19); start != 8 || length != 3 || err != nil {
		t.Errorf("found %d bytes at %d, with the error %v", length, start, err)
	}
	for file, want := range map[string]error{
		"PAR1":                        footer.ErrMissing,
		"PAR1abc\x03\x00\x00\x00PAR2": footer.ErrMissing,
		"PAR1abc\x04\x00\x00\x00PAR1": footer.ErrMissing, // it would overlap the first magic
		"PAREabc\x03\x00\x00\x00PARE": footer.ErrEncrypted,
	} {
		if _, _, err := footer.Locate(strings.NewReader(file), int64(len(file))); !errors.Is(err, want) {
			t.Errorf("%q: got %v, want %v", file, err, want)
		}
	}
	if _, _, err := footer.Locate(strings.NewReader("shorter than it was"), 100); !errors.Is(err, io.EOF) {
		t.Errorf("a failed read gave %v", err)
	}
}

func TestClaimedCountsAllocateNothing(t *testing.T) {
	for name, data := range map[string]string{
		"a list of a hundred million": "\x15\x02\x19\xfc\xff\xff\xff\x2f",
		"two billion children":        "\x15\x02\x19\x1c\x48\x01s\x15\xfe\xff\xff\xff\x0f\x00\x16\x00\x19\x0c\x00",
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := footer.Parse([]byte(data))
		runtime.ReadMemStats(&after)
		if n := after.TotalAlloc - before.TotalAlloc; err == nil || n > 1<<20 {
			t.Errorf("%s: allocated %d bytes, with the error %v", name, n, err)
		}
	}
}
