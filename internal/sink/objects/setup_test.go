package objects

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"gocloud.dev/blob/s3blob"

	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/testenv"
)

func TestURLs(t *testing.T) {
	for address, want := range map[string]string{
		"file:///var/rows/":           "folder /var/rows",
		"FILE://localhost/my%20rows":  "folder /my rows",
		"file:/var/rows":              "folder /var/rows",
		"file://./rows":               "folder rows",
		"file://../rows":              "folder ../rows",
		"s3://lake":                   "s3://lake",
		"gs://lake//raw/kafka/":       "gs://lake/raw/kafka",
		"azblob://lake?prefix=raw/":   "azblob://lake/raw",
		"s3://lake/raw?region=moon-1": "s3://lake/raw",
	} {
		if s, err := newSink(address, Options{}); err != nil || s.store.String() != want {
			t.Errorf("%s: want %s, got error %v", address, want, err)
		}
	}
}

func TestBadURLs(t *testing.T) {
	for address, want := range map[string]string{
		"file://var/rows":           "file:///var/rows for an absolute path, or file://./var/rows",
		"file:rows":                 "file://./rows",
		"file://~/rows":             "$HOME/rows",
		"file://":                   "names no folder",
		"file:///rows#1":            "%23",
		"s3:///raw":                 "names no bucket",
		"s3://minio:9000/lake":      "endpoint=http://minio:9000",
		"s3://id:hunter2@lake":      "AWS_SECRET_ACCESS_KEY",
		"s3://lake?key=hunter2;x=1": "malformed",
	} {
		if _, err := newSink(address, Options{}); !fault.IsSetup(err) || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v, want a wrong set-up that says %q", address, err, want)
		}
	}
}

func prepare(t *testing.T, address string, opts Options) error {
	s, err := newSink(address, opts)
	must(t, err)
	defer s.Close()
	return s.Prepare(t.Context())
}

func wantSetup(t *testing.T, err error, words ...string) {
	t.Helper()
	for _, word := range words {
		if !fault.IsSetup(err) || !strings.Contains(err.Error(), word) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want a wrong set-up that says %q and shows no secret", err, word)
		}
	}
}

func TestFileInPlaceOfAFolder(t *testing.T) {
	file := t.TempDir() + "/file"
	must(t, os.WriteFile(file, nil, 0o666))
	wantSetup(t, prepare(t, "file://"+file, Options{}), "PROTOBRIDGE_SINK", "not a folder")
	wantSetup(t, prepare(t, inFolder(t).url, Options{SpoolDir: file + "/spool"}), "PROTOBRIDGE_SPOOL_DIR", "not a directory")
}

type overwriting struct{ store }

func (o overwriting) create(ctx context.Context, key string, content *io.SectionReader) error {
	return errors.Join(o.remove(ctx, key), o.store.create(ctx, key, content))
}

func TestStoreThatOverwritesIsRefused(t *testing.T) {
	s := inFolder(t).open(Options{})
	s.store = overwriting{s.store}
	wantSetup(t, s.Prepare(t.Context()), "If-None-Match")
}

func s3Error(w http.ResponseWriter, status int, code string) {
	w.WriteHeader(status)
	fmt.Fprintf(w, "<Error><Code>%s</Code><Message>no</Message></Error>", code)
}

// prepareOnce spares the test the pauses between the SDK's own retries.
func prepareOnce(t *testing.T, endpoint string) error {
	s, err := newSink("s3://lake", Options{})
	must(t, err)
	defer s.Close()
	client := s3.New(s3.Options{Region: "us-east-1", BaseEndpoint: &endpoint, UsePathStyle: true, Retryer: aws.NopRetryer{}})
	s.store.(*bucket).blobs, err = s3blob.OpenBucket(t.Context(), client, "lake", nil)
	must(t, err)
	return s.Prepare(t.Context())
}

func TestRepliesAtStart(t *testing.T) {
	for code, status := range map[string]int{
		"InvalidAccessKeyId": 403, "NoSuchBucket": 404, "PermanentRedirect": 301, "NotImplemented": 501,
		"SlowDown": 503, "InternalError": 500, "TooManyRequests": 429,
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { s3Error(w, status, code) }))
		err := prepareOnce(t, server.URL)
		server.Close()
		if status < 429 || status == 501 {
			wantSetup(t, err, "PROTOBRIDGE_SINK", "s3://lake", code)
		} else if !fault.IsOutage(err) {
			t.Errorf("%s: %v, want an outage", code, err)
		}
	}
}

func TestNoServerAtStart(t *testing.T) {
	server := httptest.NewServer(nil)
	server.Close()
	address := s3URL(t, server.URL, "lake")
	if err := prepareOnce(t, server.URL); !fault.IsOutage(err) {
		t.Errorf("%v, want an outage", err)
	}
	wantSetup(t, prepare(t, address+"&secret_key=hunter2", Options{}), "secret_key")
	t.Setenv("AWS_ACCESS_KEY_ID", "")
	wantSetup(t, prepare(t, address, Options{}), "no AWS credentials")
}

func TestS3RefusesWrongKeyAndMissingBucket(t *testing.T) {
	endpoint, p := testenv.Need(t, "TEST_S3_ENDPOINT"), inS3(t)
	wantSetup(t, prepare(t, s3URL(t, endpoint, "never-made"), Options{}), "NoSuchBucket")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "hunter2")
	wantSetup(t, prepare(t, p.url, Options{}), "SignatureDoesNotMatch")
}

func TestErrorsAreOneLineWithoutSecrets(t *testing.T) {
	err := errors.New("Get \"https://me:hunter2@host/lake/@5Fa?sig=hunter2\": no\n-----\nRESPONSE 403")
	if got, want := describe(err), `Get "https://host/lake/@5Fa": no RESPONSE 403`; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
