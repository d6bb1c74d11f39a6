package reader

import (
	"context"
	"errors"
	"net"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/walclock/walclock/internal/kafkaclient"
)

const (
	// maxDecompressedBytes bounds a decompressed record batch. Brokers limit only its compressed size.
	maxDecompressedBytes = 128 << 20
	// maxBufferBytes is the maximum size of the buffer that is kept from one record batch to the next.
	maxBufferBytes = 16 << 20
	// maxHeaderCount bounds a record's headers, each of which takes two bytes on the wire and eighty in memory.
	maxHeaderCount = 1 << 15

	remedyFixProducer = "fix the producer that wrote it, and delete the records up to that offset"
)

// batchDecompressor decompresses record batches into one reused buffer.
type batchDecompressor struct {
	decompressor kgo.Decompressor
	buffer       []byte
	fetched      fetchedRecord
}

func newBatchDecompressor() *batchDecompressor {
	d := &batchDecompressor{}
	// kgo applies MaxDecompressBatchBytes only to the decompressor of a client. This client never connects.
	client, err := kafkaclient.NewClient(nil, kgo.WithDecompressor(kgo.DefaultDecompressor(d)),
		kgo.MaxDecompressBatchBytes(maxDecompressedBytes),
		kgo.Dialer(func(context.Context, string, string) (net.Conn, error) { return nil, errors.ErrUnsupported }))
	if err != nil {
		panic(err) // the options are constants
	}
	defer client.Close()
	d.decompressor = client.OptValue(kgo.WithDecompressor).(kgo.Decompressor)
	return d
}

// releaseBuffer frees the buffer of an idle sink.
func (d *batchDecompressor) releaseBuffer() {
	d.buffer = nil
	d.fetched = fetchedRecord{}
}

// GetDecompressBytes implements [kgo.PoolDecompressBytes].
func (d *batchDecompressor) GetDecompressBytes([]byte, kgo.CompressionCodecType) []byte {
	return d.buffer
}

// PutDecompressBytes implements [kgo.PoolDecompressBytes].
func (d *batchDecompressor) PutDecompressBytes([]byte) {}

func (d *batchDecompressor) decompress(header *kmsg.RecordBatch) ([]byte, error) {
	codec := kgo.CompressionCodecType(header.Attributes & codecBits)
	records, err := d.decompressor.Decompress(header.Records, codec)
	if err == nil && codec != kgo.CodecNone && cap(records) <= maxBufferBytes {
		d.buffer = records
	}
	return records, err
}

func countHeaders(record []byte) int32 {
	r := kbin.Reader{Src: record}
	r.Varint()      // length
	r.Int8()        // attributes
	r.Varlong()     // timestamp
	r.Varint()      // offset
	r.VarintBytes() // key
	r.VarintBytes() // value
	return r.Varint()
}
