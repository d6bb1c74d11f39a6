package publisher

import (
	"bytes"
	"encoding/binary"
	"slices"
	"sync"

	"github.com/pierrec/lz4/v4"
	"github.com/twmb/franz-go/pkg/kgo"
)

// sampleBytes is how much of a large batch is compressed to estimate its compression ratio.
const sampleBytes = 16 << 10

// NewCompressionOption compresses batches with codec, except incompressible ones, such as images in
// base64: the broker decompresses all that it is sent, so they would cost both sides time for nothing.
func NewCompressionOption(codec kgo.CompressionCodec) kgo.Opt {
	if codec == kgo.Lz4Compression() {
		return kgo.WithCompressor(adaptiveCompressor{fastLZ4Compressor{}})
	}
	compressor, _ := kgo.DefaultCompressor(codec) // it rejects only codecs that kgo did not construct
	if compressor == nil {
		return kgo.ProducerBatchCompression(codec)
	}
	return kgo.WithCompressor(adaptiveCompressor{compressor})
}

// adaptiveCompressor leaves a large batch uncompressed if a sample of it shrinks by less than an eighth.
type adaptiveCompressor struct{ delegate kgo.Compressor }

func (c adaptiveCompressor) Compress(
	dst *bytes.Buffer, batch []byte, flags ...kgo.CompressFlag,
) ([]byte, kgo.CompressionCodecType) {
	if len(batch) >= 8*sampleBytes {
		compressedSample, _ := c.delegate.Compress(dst, batch[len(batch)/2:][:sampleBytes], flags...)
		if len(compressedSample) > sampleBytes*7/8 {
			return nil, kgo.CodecNone
		}
		dst.Reset()
	}
	return c.delegate.Compress(dst, batch, flags...)
}

// fastLZ4Compressor writes LZ4, which of all codecs costs a broker the least. It frames the blocks itself, since the
// library's writer cannot set their compressor's acceleration. Envelopes repeat in long runs, which a faster search
// still finds. BenchmarkLZ4 compares it with kgo's compressor, and TestFastLZ4Compressor_RoundTrip is the parity test.
type fastLZ4Compressor struct{}

const (
	lz4Acceleration = 8
	lz4BlockBytes   = 256 << 10
	// lz4Header declares independent blocks of that size, with no checksum besides the batch's own.
	lz4Header = "\x04\x22\x4d\x18\x60\x50\xfb"
	lz4End    = "\x00\x00\x00\x00"
	// lz4UncompressedBit is set in the length of a block that is not compressed.
	lz4UncompressedBit = 1 << 31
)

var lz4Compressors = sync.Pool{New: func() any { return &lz4.CompressorCCompat{Acceleration: lz4Acceleration} }}

func (fastLZ4Compressor) Compress(
	dst *bytes.Buffer, batch []byte, _ ...kgo.CompressFlag,
) ([]byte, kgo.CompressionCodecType) {
	compressor := lz4Compressors.Get().(*lz4.CompressorCCompat)
	defer lz4Compressors.Put(compressor)
	dst.WriteString(lz4Header)
	for block := range slices.Chunk(batch, lz4BlockBytes) {
		dst.Grow(4 + lz4.CompressBlockBound(len(block)))
		output := dst.AvailableBuffer()
		size, err := compressor.CompressBlock(block, output[4:cap(output)])
		if err != nil {
			return nil, kgo.CodecError
		}
		if size < len(block) {
			dst.Write(binary.LittleEndian.AppendUint32(output, uint32(size))[:4+size])
		} else {
			dst.Write(append(binary.LittleEndian.AppendUint32(output, uint32(len(block))|lz4UncompressedBit), block...))
		}
	}
	dst.WriteString(lz4End)
	return dst.Bytes(), kgo.CodecLz4
}
