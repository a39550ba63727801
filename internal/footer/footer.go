// Package footer knows a Parquet file by its name, and finds and parses a footer that may be corrupt.
package footer

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"path"
	"strings"

	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/thrift/lib/go/thrift"
)

// The fields of FileMetaData and SchemaElement, in parquet.thrift.
const (
	schemaField   = 2
	childrenField = 5
)

// Named reports whether a file's extension says Parquet. Block sizes follow from
// it, so a change to the list needs a new peer protocol.
func Named(name string) bool {
	ext := strings.ToLower(path.Ext(name))
	return ext == ".parquet" || ext == ".parq" || ext == ".pq" || ext == ".pqt"
}

// Parse takes a footer without its length and magic.
//
// Arrow allocates whatever count a footer claims, and running out of memory
// cannot be recovered from. So a walk that keeps nothing checks the counts first.
func Parse(data []byte) (md *metadata.FileMetaData, err error) {
	defer func() {
		if cause := recover(); cause != nil { // Arrow panics on some malformed schemas
			md, err = nil, fmt.Errorf("%v", cause)
		}
	}()
	w := walk{thrift.NewTCompactProtocolConf(&thrift.TMemoryBuffer{Buffer: bytes.NewBuffer(data)}, nil)}
	if err := w.record(schemaField, thrift.LIST, w.schema); err != nil {
		return nil, err
	}
	return metadata.NewFileMetaData(data, nil)
}

type walk struct{ *thrift.TCompactProtocol }

// record skips a struct's fields, but for one that read takes.
func (w walk) record(wanted int16, wantedType thrift.TType, read func() error) error {
	ctx := context.Background()
	for _, err := w.ReadStructBegin(ctx); ; {
		if err != nil {
			return err
		}
		var kind thrift.TType
		var id int16
		switch _, kind, id, err = w.ReadFieldBegin(ctx); {
		case err != nil:
		case kind == thrift.STOP:
			return w.ReadStructEnd(ctx)
		case id == wanted && kind == wantedType:
			err = read()
		default:
			err = thrift.SkipDefaultDepth(ctx, w, kind)
		}
	}
}

func (w walk) schema() error {
	_, elements, err := w.ReadListBegin(context.Background())
	unclaimed := elements
	for i := 0; i < elements && err == nil; i++ {
		err = w.record(childrenField, thrift.I32, func() error {
			children, err := w.ReadI32(context.Background())
			if unclaimed -= int(children); children < 0 || unclaimed < 0 {
				return errors.New("its schema claims more fields than it has")
			}
			return err
		})
	}
	return err
}
