package peer

import (
	"bytes"
	"encoding/json"
	"path"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/mem"

	"pcfs/blockcache"
	"pcfs/internal/settings"
	"pcfs/s3src"
)

type rawMessage []byte

func (m *rawMessage) encode() (mem.BufferSlice, error) {
	return mem.BufferSlice{mem.SliceBuffer(*m)}, nil
}

func (m *rawMessage) decode(data mem.BufferSlice) error {
	*m = data.Materialize()
	return nil
}

// pieces returns the messages that carry b.
func pieces(b *blockcache.Block) (messages [][]byte) {
	defer b.Release()
	for offset := 0; offset < len(b.Data); offset += pieceLen {
		data, _ := piece{b, offset}.encode()
		messages = append(messages, data.Materialize())
		data.Free()
	}
	return messages
}

func TestABlockIsHeldUntilItHasBeenWritten(t *testing.T) {
	for _, size := range []int64{1, pieceLen + 1} {
		b := content(file("f", size), 0)
		data, err := piece{b, int(size - 1)}.encode()
		check(t, err)
		b.Release()
		equal(t, "freed early", b.Data == nil, false)
		data.Free()
		equal(t, "freed", b.Data == nil, true)
	}
}

// Whatever a peer replies, only whole blocks that were asked for come out, once each.
func FuzzReplies(f *testing.F) {
	v := file("t/f", blockSize+40)
	whole := pieces(content(v, 1))[0]
	rest := append(slices.Clone(whole[:headerLen]), whole[headerLen+10:]...)
	rest[8] = 10
	f.Add(whole, whole, uint8(3))
	f.Add(whole[:headerLen+10], rest, uint8(20))
	f.Add([]byte{}, whole[:headerLen], uint8(0))
	f.Fuzz(func(t *testing.T, first, second []byte, cut uint8) {
		in := &assembler{version: v, wanted: []int64{1}}
		defer in.close()
		var payload []byte
		taken := false
		for _, message := range [][]byte{first, second} {
			at := min(int(cut), len(message)) // frames end anywhere
			if in.decode(mem.BufferSlice{mem.SliceBuffer(message[:at]), mem.SliceBuffer(message[at:])}) != nil {
				return
			}
			payload = append(payload, message[min(headerLen, len(message)):]...)
			b, err := in.take()
			if err != nil {
				return
			}
			if b != nil {
				if taken || b.Index != 1 || len(b.Data) != 40 || !bytes.Equal(b.Data, payload) {
					t.Fatalf("took block %d: %x", b.Index, b.Data)
				}
				taken = true
				b.Release()
			}
		}
	})
}

// Whatever a member says of tablets, the table stays within its bounds and gains none.
func FuzzDiscoveryReplies(f *testing.F) {
	f.Add([]byte(`{"answer":true,"tablets":[1,1,2,-1,9223372036854775807]}`), uint8(40))
	f.Fuzz(func(t *testing.T, data []byte, members uint8) {
		var m jsonMessage[watchReply]
		if m.decode(mem.BufferSlice{mem.SliceBuffer(data)}) != nil {
			return
		}
		tb := newTable(settings.NewMount())
		tb.lookup(1)
		for i := range int(members) {
			tb.learn(identity{Addr: joinAddr("127.0.0.1", i)}, m.body.Tablets)
		}
		if n := len(tb.lookup(1).order); tb.len() != 1 || n > min(int(members), maxCandidates) {
			t.Fatalf("%d tablets, and %d candidates of %d members", tb.len(), n, members)
		}
	})
}

// Whatever op=set accepts, op=show gives in a form that sets the same again.
func FuzzSetTablet(f *testing.F) {
	f.Add(`{"candidates":[{"host":"::1","brpc_port":8060,"compute_group_id":"g","last_access_time_ms":5}],"cooldown_until_ms":9000000000000}`)
	f.Add("\ufeff{}")
	f.Fuzz(func(t *testing.T, body string) {
		n := &Node{table: newTable(settings.NewMount())}
		if n.setTablet(1, strings.NewReader(body)) != nil {
			return
		}
		show := func() (shown []byte) {
			n.table.update(1, func(set *tablet) { shown, _ = json.Marshal(describe(1, set, nil)) })
			return shown
		}
		first := show()
		if len(first) > maxSetLen {
			return // escapes have lengthened it
		}
		if err := n.setTablet(1, bytes.NewReader(first)); err != nil || !bytes.Equal(first, show()) {
			t.Fatalf("%s became %s: %v", first, show(), err)
		}
	})
}

// Whatever a peer asks, what is admitted names real blocks under the prefix.
func FuzzRequests(f *testing.F) {
	for _, key := range []string{"in/t/f", "in/../f", "out/f"} {
		seed, err := json.Marshal(fetchRequest{identity{"127.0.0.1:1", "g", "z"}, version(file(key, 3*blockSize)), []int64{0, 2}, true})
		check(f, err)
		f.Add(seed)
	}
	f.Add([]byte(`{"addr":"[::1]:8060","protocol":1,"prefix_len":-1}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		var gossiped member
		if json.Unmarshal(data, &gossiped) == nil && gossiped.covers("in/t/f") && gossiped.PrefixLen > len("in/t/f") {
			t.Fatalf("%+v covers a shorter key", gossiped)
		}
		var m jsonMessage[fetchRequest]
		if m.decode(mem.BufferSlice{mem.SliceBuffer(data)}) != nil || m.body.check("bucket", "in/") != nil {
			return
		}
		v, blocks := s3src.Version(m.body.Version), m.body.Blocks
		size := blockcache.BlockSize(v)
		if v.Bucket != "bucket" || !strings.HasPrefix(path.Clean(v.Key), "in/") || int64(len(blocks))*size > blockcache.StripeSize ||
			slices.Min(blocks) < 0 || slices.Max(blocks) > (v.Size-1)/size {
			t.Fatalf("admitted %+v", m.body)
		}
	})
}
