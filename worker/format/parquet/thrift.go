package parquet

import (
	"errors"
	"fmt"
	"io"
	"runtime"

	"github.com/parquet-go/parquet-go/encoding/thrift"
)

// damaged describes bytes that break the format.
func damaged(cause string, args ...any) error {
	return fmt.Errorf("the file is damaged (%w); copy or write it again", fmt.Errorf(cause, args...))
}

// survive, when deferred, turns a panic over damaged bytes into an error.
func survive(err *error) {
	switch cause := recover().(type) {
	case nil:
	case error:
		*err = damaged("%w", cause)
	default:
		*err = damaged("%v", cause)
	}
}

// thriftReader decodes footers and page headers. It stops damaged ones from
// exhausting the heap or the stack, from which no program recovers.
type thriftReader struct {
	discardingReader
	decoder *thrift.Decoder
	size    int
	steps   int
}

type discardingReader interface {
	thrift.BytesReader
	Discard(n int) (int, error)
}

var errThriftShape = errors.New("it holds structures that Parquet does not have")

func newThriftReader() *thriftReader {
	r := &thriftReader{discardingReader: compact.NewReaderFromBytes(nil).(discardingReader)}
	r.decoder = thrift.NewDecoder(r)
	return r
}

// decodeThrift returns the bytes read. Strings in the value point into data.
func decodeThrift[T any](r *thriftReader, data []byte, value *T) (int, error) {
	r.ResetBytes(data)
	r.size = len(data)
	err := r.decoder.Decode(value)
	return r.BytesRead(), err
}

func (r *thriftReader) ReadList() (thrift.List, error) {
	list, err := r.discardingReader.ReadList()
	if int(list.Size) > r.size-r.BytesRead() {
		return thrift.List{}, io.ErrUnexpectedEOF
	}
	if r.tooDeep() {
		return thrift.List{}, errThriftShape
	}
	return list, err
}

func (r *thriftReader) ReadField() (thrift.Field, error) {
	if r.tooDeep() {
		return thrift.Field{}, errThriftShape
	}
	return r.discardingReader.ReadField()
}

func (r *thriftReader) ReadSet() (thrift.Set, error) { return thrift.Set{}, errThriftShape }

func (r *thriftReader) ReadMap() (thrift.Map, error) { return thrift.Map{}, errThriftShape }

// tooDeep looks at the stack now and then, as the decoder keeps no depth.
func (r *thriftReader) tooDeep() bool {
	const mostFrames = 4096
	r.steps++
	if r.steps%mostFrames != 0 {
		return false
	}
	return runtime.Callers(mostFrames, make([]uintptr, 1)) > 0
}
