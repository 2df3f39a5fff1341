package objects

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/rand"
	"flag"
	"io"
	"log/slog"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/protobridge/protobridge/internal/monitor"
	"github.com/protobridge/protobridge/internal/progress"
	"github.com/protobridge/protobridge/internal/sink"
	"github.com/protobridge/protobridge/internal/sink/sinktest"
	"github.com/protobridge/protobridge/internal/source"
	"github.com/protobridge/protobridge/internal/testenv"
)

var (
	readings = source.Topic{Name: "prod.readings", ID: "q1Sh-9_ISia_zwGINzRvyQ"}
	shape    = sink.Shape{"TIMESTAMP_MODE": "GOOGLE"}
	quiet    = monitor.New(slog.New(slog.DiscardHandler))
)

// A place is a fresh folder or prefix, and a user's view of it.
type place struct {
	testing.TB
	url   string
	store store
}

func newPlace(tb testing.TB, address string) *place {
	p := &place{TB: tb, url: address}
	p.store = p.open(Options{}).store
	must(tb, p.store.connect(tb.Context()))
	return p
}

func inFolder(tb testing.TB) *place {
	return newPlace(tb, (&url.URL{Scheme: "file", Path: tb.TempDir() + "/rows"}).String())
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func newSink(address string, opts Options) (*Sink, error) {
	u, err := url.Parse(address)
	if err != nil {
		return nil, err
	}
	opts.Monitor = quiet
	return New(u, opts)
}

// open returns a sink that is closed when the test ends.
func (p *place) open(opts Options) *Sink {
	p.Helper()
	s, err := newSink(p.url, opts)
	must(p, err)
	p.Cleanup(func() { _ = s.Close() })
	return s
}

func (p *place) start() *Sink {
	p.Helper()
	s := p.open(Options{Shape: shape})
	must(p, s.Prepare(p.Context()))
	return s
}

func (p *place) deliver(to *Sink, records []source.Record) {
	p.Helper()
	must(p, sinktest.Deliver(p.Context(), to, records[0].Partition, sinktest.Build(p, readings, records)))
}

func (p *place) keys(dir string) []string {
	p.Helper()
	keys, err := p.store.list(p.Context(), dir, true)
	must(p, err)
	return keys
}

// lines reads every file below dir, with the standard library's gzip.
func (p *place) lines(dir string) (lines [][]byte) {
	p.Helper()
	for _, key := range p.keys(dir) {
		if name := strings.TrimPrefix("/"+key, "/"+lettersDir); strings.Contains(name, "/_") || strings.Contains(name, "/.") {
			p.Errorf("query engines pass over %s", key)
		}
		data, err := p.store.read(p.Context(), key)
		must(p, err)
		lines = slices.AppendSeq(lines, bytes.Lines(gunzip(p, data)))
	}
	return lines
}

// gunzip insists on a single member.
func gunzip(tb testing.TB, data []byte) []byte {
	tb.Helper()
	compressed := bytes.NewReader(data)
	reader, err := gzip.NewReader(compressed)
	must(tb, err)
	reader.Multistream(false)
	text, err := io.ReadAll(reader)
	must(tb, err)
	if compressed.Len() > 0 {
		tb.Errorf("%d bytes follow the first gzip member", compressed.Len())
	}
	return text
}

func parseAll[T sinktest.Row | sinktest.Letter](p *place, dir string) (all []T) {
	p.Helper()
	for _, line := range p.lines(dir) {
		all = append(all, sinktest.Parse[T](p, line))
	}
	return all
}

func (p *place) harness() sinktest.Harness {
	return sinktest.Harness{
		Open: func(shape sink.Shape) sink.Sink { return p.open(Options{Shape: shape}) },
		Rows: func(topic string) []sinktest.Row { return parseAll[sinktest.Row](p, folderName(topic)) },
		Letters: func(topic string) []sinktest.Letter {
			return parseAll[sinktest.Letter](p, lettersDir+"/"+folderName(topic))
		},
		Contents:    func() []string { return p.keys(".") },
		DeleteRows:  func(topic string) { p.removeAll(folderName(topic)) },
		DropTopic:   func(string) { p.removeAll(".") },
		Backup:      p.backUp,
		ExactlyOnce: true,
	}
}

func (p *place) removeAll(dir string) {
	p.Helper()
	if local, ok := p.store.(*disk); ok {
		must(p, os.RemoveAll(local.path(dir)))
	}
	for _, key := range p.keys(dir) {
		must(p, p.store.remove(p.Context(), key))
	}
}

func (p *place) backUp() (restore func()) {
	p.Helper()
	saved := map[string][]byte{}
	for _, key := range p.keys(".") {
		var err error
		saved[key], err = p.store.read(p.Context(), key)
		must(p, err)
	}
	return func() {
		p.removeAll(".")
		for key, data := range saved {
			must(p, p.store.create(p.Context(), key, io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data)))))
		}
	}
}

// buildAfter returns a batch of partition 0 that follows the offsets from 0 up to its first.
func buildAfter(tb testing.TB, records []source.Record) *sink.Batch {
	batch := sinktest.Build(tb, readings, records)
	old := (*progress.State)(nil).WithRange(progress.Range{0, records[0].Offset})
	batch.Updates = []progress.Update{{TopicID: readings.ID, Old: old, New: old.WithRange(progress.Range{0, records[len(records)-1].Offset + 1})}}
	return batch
}

// expect checks that the topic readings holds offsets 0 to n-1 once each: those
// in dead as dead letters, and the others as rows. Nothing may be left staged.
func (p *place) expect(n int64, dead ...int64) {
	p.Helper()
	var rows, letters, wantRows []int64
	for _, r := range parseAll[sinktest.Row](p, readings.Name) {
		rows = append(rows, r.Offset)
	}
	for _, l := range parseAll[sinktest.Letter](p, lettersDir) {
		letters = append(letters, l.Offset)
	}
	for offset := range n {
		if !slices.Contains(dead, offset) {
			wantRows = append(wantRows, offset)
		}
	}
	slices.Sort(rows)
	slices.Sort(letters)
	if !slices.Equal(rows, wantRows) || !slices.Equal(letters, dead) {
		p.Errorf("%d rows %v and dead letters %v, want %d offsets of which %v are dead", len(rows), rows[:min(len(rows), 50)], letters, n, dead)
	}
	if staged := p.keys(stagingDir); len(staged) > 0 {
		p.Errorf("left staged: %v", staged)
	}
}

// redrive mends the dead letters at even offsets.
func redrive(ctx context.Context, tb testing.TB, s *Sink) error {
	return s.Letters(ctx, func(lines [][]byte, replace sink.Replace) error {
		var records []source.Record
		for _, line := range lines {
			_, record, err := parseLetter("page", line)
			must(tb, err)
			if record.Offset%2 == 0 {
				records = append(records, sinktest.Mend(record))
			}
		}
		return replace(ctx, sinktest.Build(tb, readings, records))
	})
}

// inS3 gives each test a prefix of its own in one bucket.
func inS3(tb testing.TB) *place {
	return newPlace(tb, s3URL(tb, testenv.Need(tb, "TEST_S3_ENDPOINT"), testBucket(tb)+"/"+rand.Text()))
}

// s3URL also gives the SDK its credentials, so that it looks nowhere else.
func s3URL(tb testing.TB, endpoint, bucketAndPrefix string) string {
	for name, value := range map[string]string{
		"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test", "AWS_SESSION_TOKEN": "", "AWS_PROFILE": "",
		"AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull,
		"AWS_EC2_METADATA_DISABLED": "true", "AWS_WEB_IDENTITY_TOKEN_FILE": "",
		"AWS_CONTAINER_CREDENTIALS_RELATIVE_URI": "", "AWS_CONTAINER_CREDENTIALS_FULL_URI": "",
	} {
		tb.Setenv(name, value)
	}
	return "s3://" + bucketAndPrefix + "?region=us-east-1&endpoint=" + endpoint
}

func testBucket(tb testing.TB) string {
	const name = "objects-test"
	s, err := newSink(s3URL(tb, testenv.Need(tb, "TEST_S3_ENDPOINT"), name), Options{})
	must(tb, err)
	defer s.Close()
	if err := s.store.connect(tb.Context()); err != nil {
		_, err = s.store.(*bucket).s3().CreateBucket(tb.Context(), &s3.CreateBucketInput{Bucket: new(name)})
		must(tb, err)
	}
	return name
}

// inOwnBucket is for a cloud or an emulator that CI does not have.
func inOwnBucket(tb testing.TB) *place {
	u, err := url.Parse(os.Getenv("TEST_BUCKET_URL"))
	must(tb, err)
	return newPlace(tb, u.JoinPath(rand.Text()).String())
}

// stores runs a test on some kinds of store.
type stores func(t *testing.T, test func(t *testing.T, fresh func(testing.TB) *place))

// everywhereIfLong leaves out the buckets, which are slow, unless TEST_LONG is true.
func everywhereIfLong(t *testing.T, test func(t *testing.T, fresh func(testing.TB) *place)) {
	if os.Getenv("TEST_LONG") == "true" {
		everywhere(t, test)
	} else {
		test(t, inFolder)
	}
}

// everywhere runs the test on each kind of store.
func everywhere(t *testing.T, test func(t *testing.T, fresh func(testing.TB) *place)) {
	t.Run("folder", func(t *testing.T) { test(t, inFolder) })
	t.Run("s3", func(t *testing.T) {
		testenv.Need(t, "TEST_S3_ENDPOINT")
		test(t, inS3)
	})
	if os.Getenv("TEST_BUCKET_URL") != "" {
		t.Run("own bucket", func(t *testing.T) { test(t, inOwnBucket) })
	}
}

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // the command line can still choose another
	os.Exit(m.Run())
}

func TestConformance(t *testing.T) {
	everywhere(t, func(t *testing.T, fresh func(testing.TB) *place) {
		sinktest.Run(t, func(t *testing.T) sinktest.Harness { return fresh(t).harness() })
	})
}
