package blockcache_test

import (
	"encoding/binary"
	"encoding/hex"
	"hash/crc32"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"

	"pcfs/blockcache"
	"pcfs/s3src"
)

// This spells the formats out, so that a change to one cannot go unnoticed.
func TestEveryFormatOpens(t *testing.T) {
	const zerosSum = "850b6494" // of 16 KiB
	digits := []byte("123456789")
	table := append(make([]byte, mib), digits...)
	for _, c := range []struct {
		name, format, key string
		object            []byte
		slots             map[string]string // by index, after the sequence number and heat
		from              int64             // where the cached bytes begin
	}{
		{"a small file", "1", "d/a", digits, map[string]string{"00": "839206e3"}, 0},
		{"whole slots of Parquet", "1", "d/a.parquet", table, map[string]string{"00": strings.Repeat(zerosSum, 64), "01": "839206e3"}, 0},
		{"part of a slot", "2", "d/a.parquet", table, map[string]string{
			"00": strings.Repeat("00000000", 56) + strings.Repeat(zerosSum, 8) + "ff00000000000000", "01": "839206e3",
		}, mib - 128<<10},
	} {
		t.Run("format "+c.format+", "+c.name, func(t *testing.T) {
			const id = "00000000000000ab"
			v := s3src.Version{Bucket: "b", Key: c.key, ETag: "e", Size: int64(len(c.object))}
			home := filepath.Join(t.TempDir(), "pcfs-cache")
			check(t, os.MkdirAll(home+"/blocks", 0o700))
			check(t, os.WriteFile(home+"/FORMAT", []byte("pcfs cache "+c.format+"\n"), 0o600))
			check(t, os.WriteFile(home+"/blocks/"+id+".blk", c.object, 0o600))
			size := hex.EncodeToString(binary.BigEndian.AppendUint64(nil, uint64(v.Size)))
			records := map[string]string{id: size + "0000000000000000" + hex.EncodeToString([]byte("b\x00e\x00"+c.key))}
			for index, sums := range c.slots {
				records[id+"00000000000000"+index] = "0000000000000001" + "01" + sums
			}
			writeIndex(t, home+"/index", records)

			b := &bucket{objects: map[s3src.Version][]byte{v: c.object}}
			for range 2 {
				cache, err := blockcache.Open(blockcache.Config{Dir: filepath.Dir(home), Size: 4 * mib, Bucket: b})
				check(t, err)
				expect(t, cache, v, 0, c.object, true)
				check(t, cache.Close())
				if n := b.bytes.Load(); n != c.from {
					t.Errorf("fetched %d bytes, where %d were missing", n, c.from)
				}
			}
		})
	}
}

// writeIndex takes keys and values in hex, and ends each value with its checksum.
func writeIndex(t *testing.T, dir string, records map[string]string) {
	db, err := badger.Open(badger.DefaultOptions(dir).WithLogger(nil).WithCompression(options.None))
	check(t, err)
	for key, body := range records {
		k, _ := hex.DecodeString(key)
		v, _ := hex.DecodeString(body)
		table := crc32.MakeTable(crc32.Castagnoli)
		v = binary.BigEndian.AppendUint32(v, crc32.Checksum(k, table)^crc32.Checksum(v, table))
		check(t, db.Update(func(txn *badger.Txn) error { return txn.Set(k, v) }))
	}
	check(t, db.Close())
}
