package peer

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"google.golang.org/grpc/mem"

	"pcfs/blockcache"
	"pcfs/s3src"
)

// Every message is JSON, except the pieces in which blocks travel. Those
// bypass protobuf, which would copy each block three more times.

const (
	fetchMethod = "Fetch" // a fetchRequest, answered by pieces
	watchMethod = "Watch" // watchRequests and watchReplies, for as long as both nodes run
	hotMethod   = "Hot"   // a hotRequest, answered by hotReplies
)

var service = fmt.Sprintf("pcfs.peer.v%d", protocol)

func method(name string) string { return "/" + service + "/" + name }

type (
	fetchRequest struct {
		From    identity `json:"from"`
		Version version  `json:"version"`
		Blocks  []int64  `json:"blocks"` // ascending, and of one stripe
		Fill    bool     `json:"fill"`
	}
	watchRequest struct {
		From    identity `json:"from"`
		Tablets []int64  `json:"tablets"`
	}
	watchReply struct {
		Answer  bool    `json:"answer"` // to the oldest open request; otherwise it is news
		Tablets []int64 `json:"tablets"`
	}
	hotRequest = watchRequest
	hotReply   struct {
		Version version `json:"version"`
		Blocks  []int64 `json:"blocks"`
	}
	// version is an s3src.Version, whose field names are then free to change.
	version struct {
		Bucket string `json:"bucket"`
		Key    string `json:"key"`
		ETag   string `json:"etag"`
		Size   int64  `json:"size"`
	}
)

type (
	encoder interface {
		encode() (mem.BufferSlice, error)
	}
	decoder interface{ decode(mem.BufferSlice) error }
	codec   struct{}
)

func (codec) Name() string                                { return "pcfs" }
func (codec) Marshal(v any) (mem.BufferSlice, error)      { return v.(encoder).encode() }
func (codec) Unmarshal(data mem.BufferSlice, v any) error { return v.(decoder).decode(data) }

type jsonMessage[T any] struct{ body T }

func (m *jsonMessage[T]) encode() (mem.BufferSlice, error) {
	data, err := json.Marshal(m.body)
	return mem.BufferSlice{mem.SliceBuffer(data)}, err
}

func (m *jsonMessage[T]) decode(data mem.BufferSlice) error {
	return json.Unmarshal(data.Materialize(), &m.body)
}

// A piece is part of a block, after a header of the block's index (8 bytes),
// the piece's offset (4) and the block's checksum (4), little-endian. The
// pieces of a block come in order. An empty message says that a fill is running.
type piece struct {
	block  *blockcache.Block // nil in the empty message
	offset int
}

const (
	headerLen = 16
	pieceLen  = 128 << 10
)

func (p piece) encode() (mem.BufferSlice, error) {
	b := p.block
	if b == nil {
		return nil, nil
	}
	header := binary.LittleEndian.AppendUint64(make([]byte, 0, headerLen), uint64(b.Index))
	header = binary.LittleEndian.AppendUint32(header, uint32(p.offset))
	header = binary.LittleEndian.AppendUint32(header, b.Checksum())
	data := b.Data[p.offset:min(p.offset+pieceLen, len(b.Data))]
	// gRPC writes the bytes after SendMsg has returned, and calls Put when it has.
	b.Retain()
	return mem.BufferSlice{mem.SliceBuffer(header), mem.NewBuffer(&data, lender{b})}, nil
}

// A lender is a pool of one block's memory.
type lender struct{ block *blockcache.Block }

func (lender) Get(n int) *[]byte { return new(make([]byte, n)) }
func (l lender) Put(*[]byte)     { l.block.Release() }

var (
	errBadPiece = errors.New("the peer sent bytes that were not asked for")
	errChecksum = errors.New("a block from the peer failed its checksum")
	errShort    = errors.New("the peer sent only part of a block")
)

// An assembler copies pieces from gRPC's buffers straight into blocks.
type assembler struct {
	version s3src.Version
	wanted  []int64 // not yet begun

	block  *blockcache.Block
	filled int
	sum    uint32
	last   int // the bytes of a block that the last message held
}

func (a *assembler) decode(data mem.BufferSlice) error {
	if a.last = 0; data.Len() == 0 {
		return nil
	}
	n := data.Len() - headerLen
	if n <= 0 {
		return errBadPiece
	}
	r := data.Reader()
	defer r.Close()
	var header [headerLen]byte
	_, _ = r.Read(header[:]) // it holds that much, and so cannot fail
	index, offset := int64(binary.LittleEndian.Uint64(header[:])), binary.LittleEndian.Uint32(header[8:])
	if at := slices.Index(a.wanted, index); a.block == nil && at >= 0 {
		a.wanted = slices.Delete(a.wanted, at, at+1)
		a.block, a.filled, a.sum = blockcache.NewBlock(a.version, index), 0, binary.LittleEndian.Uint32(header[12:])
	}
	if a.block == nil || index != a.block.Index || int(offset) != a.filled || n > len(a.block.Data)-a.filled {
		return errBadPiece
	}
	_, _ = r.Read(a.block.Data[a.filled:][:n])
	a.filled, a.last = a.filled+n, n
	a.block.Filled(a.filled)
	return nil
}

// take returns a block that is whole and sound, or nil if more must come.
func (a *assembler) take() (b *blockcache.Block, err error) {
	if a.block == nil || a.filled < len(a.block.Data) {
		return nil, nil
	}
	if a.block.Checksum() != a.sum {
		return nil, errChecksum
	}
	b, a.block = a.block, nil
	return b, nil
}

func (a *assembler) close() {
	if a.block != nil {
		a.block.Release()
	}
}
