package publisher

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"testing"

	"github.com/pierrec/lz4/v4"
	"github.com/twmb/franz-go/pkg/kgo"
)

func TestAdaptiveCompressor_SkipsIncompressibleBatches(t *testing.T) {
	snappy, _ := kgo.DefaultCompressor(kgo.SnappyCompression())
	for _, compressor := range []adaptiveCompressor{{snappy}, {fastLZ4Compressor{}}} {
		randomBytes := make([]byte, 1<<20)
		_, _ = rand.NewChaCha8([32]byte{}).Read(randomBytes)
		compressed, codec := compressor.Compress(new(bytes.Buffer), randomBytes)
		if compressed != nil || codec != kgo.CodecNone {
			t.Errorf("random bytes were compressed with codec %d", codec)
		}

		text := bytes.Repeat([]byte(`{"status":"paid"}`), 1<<16)
		compressed, codec = compressor.Compress(new(bytes.Buffer), text)
		restored, err := kgo.DefaultDecompressor().Decompress(compressed, codec)
		if err != nil || len(compressed) > len(text)/4 || !bytes.Equal(restored, text) {
			t.Errorf("%d bytes became %d and then %d, with error %v", len(text), len(compressed), len(restored), err)
		}
	}
}

func TestFastLZ4Compressor_RoundTrip(t *testing.T) {
	randomBytes := make([]byte, 2*lz4BlockBytes+1)
	_, _ = rand.NewChaCha8([32]byte{}).Read(randomBytes)
	repeats := bytes.Repeat([]byte(`{"id":7,"status":"paid"}`), 30_000)
	for name, batch := range map[string][]byte{
		"one byte": {7}, "one block": repeats[:lz4BlockBytes], "repeats": repeats, "random": randomBytes,
		"both": bytes.Join([][]byte{repeats, randomBytes, repeats}, nil),
	} {
		frame, _ := fastLZ4Compressor{}.Compress(new(bytes.Buffer), batch)
		got, err := io.ReadAll(lz4.NewReader(bytes.NewReader(frame)))
		if err != nil || !bytes.Equal(got, batch) {
			t.Errorf("%s: %d bytes read back as %d: %v", name, len(batch), len(got), err)
		}
		if name == "repeats" && len(frame) > len(batch)/100 {
			t.Errorf("%d repeating bytes shrank only to %d", len(batch), len(frame))
		}
	}
}

func BenchmarkLZ4(b *testing.B) {
	var batch []byte
	for id := 0; len(batch) < maxProduceBatchBytes; id++ {
		batch = fmt.Appendf(batch, `{"before":null,"after":{"id":%d,"status":"paid","token":"%x"},`+
			`"source":{"connector":"postgresql","db":"shop","schema":"public","table":"orders"},"op":"c"}`,
			id, rand.Uint64())
	}
	kgoCompressor, _ := kgo.DefaultCompressor(kgo.Lz4Compression())
	for name, compressor := range map[string]kgo.Compressor{"fast": fastLZ4Compressor{}, "kgo": kgoCompressor} {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(batch)))
			var buffer bytes.Buffer
			for b.Loop() {
				buffer.Reset()
				compressor.Compress(&buffer, batch)
			}
			b.ReportMetric(float64(len(batch))/float64(buffer.Len()), "ratio")
		})
	}
}
