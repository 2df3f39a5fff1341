package objects

import (
	"bytes"
	"io"
	"math/rand/v2"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"pgregory.net/rapid"

	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/progress"
	"github.com/protobridge/protobridge/internal/sink"
	"github.com/protobridge/protobridge/internal/sink/sinktest"
)

func TestInterleavedFilesAreEachOneGzipMember(t *testing.T) {
	space := &scratch{dir: t.TempDir()}
	must(t, space.open())
	defer space.close()
	noise := make([]byte, 3*blockSize)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	sizes := rapid.OneOf(rapid.IntRange(0, 300), rapid.SampledFrom([]int{minSegment - 1, minSegment, blockSize - 20, len(noise)}))

	rapid.Check(t, func(rt *rapid.T) {
		files, want := []gzipFile{space.newFile(), space.newFile()}, make([][]byte, 2)
		for range rapid.IntRange(0, 8).Draw(rt, "appends") {
			i, text := rapid.IntRange(0, 1).Draw(rt, "file"), noise[:sizes.Draw(rt, "size")]
			before := files[i]
			must(t, files[i].append(text))
			if rapid.Bool().Draw(rt, "keep") {
				want[i] = append(want[i], text...)
			} else {
				files[i].revert(before)
			}
		}
		for i := range files {
			data, err := io.ReadAll(files[i].content())
			must(t, err)
			if got := gunzip(t, data); !bytes.Equal(got, want[i]) {
				rt.Fatalf("file %d holds %d bytes that differ from the %d appended", i, len(got), len(want[i]))
			}
			files[i].drop()
		}
		if info, _ := space.file.Stat(); info.Size() > 0 {
			rt.Fatalf("%d bytes stay in use", info.Size())
		}
	})
}

func TestManyPartitionsCostLittleMemoryAndNoDescriptors(t *testing.T) {
	const partitions = 1000
	s := inFolder(t).start()
	use := func() (heap uint64, descriptors int) {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		open, err := os.Open("/dev/fd")
		must(t, err)
		defer open.Close()
		names, err := open.Readdirnames(0)
		must(t, err)
		return stats.HeapAlloc, len(names)
	}
	// The first is compressed, and the second is the most that waits in memory.
	batches := []*sink.Batch{buildAfter(t, sinktest.Records(0, 0, 80)), buildAfter(t, sinktest.Records(0, 80, 135))}
	heapBefore, descriptorsBefore := use()
	for partition := range int32(partitions) {
		for _, batch := range batches {
			batch.Updates[0].Partition = partition
			must(t, s.Write(t.Context(), batch))
		}
	}
	heap, descriptors := use()
	if heap > heapBefore+32<<20 || descriptors > descriptorsBefore {
		t.Errorf("%d partitions take %d bytes and %d descriptors", partitions, heap-heapBefore, descriptors-descriptorsBefore)
	}
}

func TestLettersComeInBoundedPages(t *testing.T) {
	p := inFolder(t)
	s, records := p.start(), sinktest.Spoil(sinktest.Records(0, 0, 4))
	var batches []*sink.Batch
	for i := range records {
		records[i].Value = append(records[i].Value, bytes.Repeat([]byte(" "), maxLetterText*3/8)...)
		batches = append(batches, sinktest.Build(t, readings, records[i:i+1]))
	}
	must(t, sinktest.Deliver(t.Context(), s, 0, batches...))
	if files := p.keys(lettersDir); len(files) != 2 {
		t.Errorf("the dead letters are in %v, want two files", files)
	}
	p.expect(4, 0, 1, 2, 3)
}

func TestSpoolThatCannotGrowIsFlushedEarly(t *testing.T) {
	p := inFolder(t)
	s := p.start()
	must(t, s.Write(t.Context(), buildAfter(t, sinktest.Records(0, 0, 5))))
	working := s.scratch.file
	broken, err := os.Open(os.DevNull) // not for writing
	must(t, err)
	defer broken.Close()

	s.scratch.file = broken
	large := buildAfter(t, sinktest.Spoil(sinktest.Records(0, 5, 500), 0))
	if err := s.Write(t.Context(), large); !fault.IsOutage(err) {
		t.Fatalf("Write: %v, want an outage", err)
	}
	p.expect(5)

	s.scratch.file = working
	must(t, sinktest.Deliver(t.Context(), s, 0, large))
	p.expect(500, 5)
}

// TestFullDisk needs TEST_SMALL_DISK, a folder on a file system of about 2 MB
// that it may fill. Without one, it leaves the case to injected errors.
func TestFullDisk(t *testing.T) {
	small := os.Getenv("TEST_SMALL_DISK")
	if small == "" {
		t.Skip("TEST_SMALL_DISK is not set")
	}
	dir, err := os.MkdirTemp(small, "")
	must(t, err)
	defer os.RemoveAll(dir)
	p := newPlace(t, (&url.URL{Scheme: "file", Path: dir + "/rows"}).String())
	s, filler := p.start(), filepath.Join(dir, "filler")

	const size, rounds = 2000, 9
	outages := 0
	whenFull := func(call func() error) {
		if err := os.WriteFile(filler, make([]byte, 16<<20), 0o600); err == nil {
			t.Fatalf("%s is not small", small)
		}
		err := call()
		for try := 0; try < 3 && fault.IsOutage(err); try++ {
			outages++
			err = call()
		}
		must(t, os.Remove(filler))
		if fault.IsOutage(err) {
			err = call()
		}
		must(t, err)
	}
	for round := range int64(rounds) {
		batch := buildAfter(t, sinktest.Records(0, round*size, (round+1)*size))
		whenFull(func() error { return s.Write(t.Context(), batch) })
		if round%3 == 2 {
			whenFull(func() error { return s.Flush(t.Context(), readings, 0) })
		}
	}
	if outages < rounds {
		t.Errorf("only %d calls failed", outages)
	}
	p.expect(size * rounds)
}

// BenchmarkRows writes batches of 256 kB, with a flush every 64 MB.
func BenchmarkRows(b *testing.B) {
	for _, kind := range []struct {
		name  string
		fresh func(testing.TB) *place
	}{{"folder", inFolder}, {"s3", inS3}} {
		b.Run(kind.name, func(b *testing.B) {
			const rows = 900
			s, batch := kind.fresh(b).start(), buildAfter(b, sinktest.Records(0, 0, rows))
			b.SetBytes(int64(len(batch.Text)))
			b.ReportAllocs()
			b.ResetTimer()
			for i := range int64(b.N) {
				must(b, s.Write(b.Context(), batch))
				update := &batch.Updates[0]
				update.Old, update.New = update.New, update.New.WithRange(progress.Range{0, (i + 2) * rows})
				if i%256 == 255 || i == int64(b.N)-1 {
					must(b, s.Flush(b.Context(), readings, 0))
				}
			}
			b.ReportMetric(float64(b.N*rows)/b.Elapsed().Seconds(), "rows/s")
		})
	}
}
