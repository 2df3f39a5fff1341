package objects

import (
	"encoding/pem"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/protobridge/protobridge/internal/fault"
)

func TestInvalidEndpointIsRejectedAndNotPrinted(t *testing.T) {
	expectRejection := func(address, name string) {
		t.Helper()
		u, err := url.Parse(address)
		must(t, err)
		if _, err := newBucket(u); !fault.IsSetup(err) || !strings.Contains(err.Error(), name) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v", address, err)
		}
	}
	for _, endpoint := range []string{
		"http://u:hunter2@127.0.0.1", "http://u:hunter2/a@127.0.0.1", "http://u:12/hunter2@127.0.0.1", "u:hunter2@127.0.0.1",
		"http://u:hunter2", "http://127.0.0.1?sig=hunter2",
	} {
		expectRejection("s3://lake?endpoint="+url.QueryEscape(endpoint), "parameter endpoint")
	}
	expectRejection("azblob://lake?domain=u:hunter2@127.0.0.1", "parameter domain")
	t.Setenv("AWS_ENDPOINT_URL", "http://u:hunter2/a@127.0.0.1")
	expectRejection("s3://lake", "AWS_ENDPOINT_URL")
}

func TestUploadToCustomEndpointIsNotChunked(t *testing.T) {
	encodings := make(chan string, 1)
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPut {
			encodings <- r.Header.Get("Content-Encoding")
		} else {
			_, _ = io.WriteString(w, "<ListBucketResult/>")
		}
	}))
	defer server.Close()
	caFile := filepath.Join(t.TempDir(), "ca.pem")
	must(t, os.WriteFile(caFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	t.Setenv("AWS_CA_BUNDLE", caFile)
	t.Setenv("AWS_REQUEST_CHECKSUM_CALCULATION", "")
	address := s3URL(t, server.URL, "lake")

	for _, c := range []struct{ address, environmentEndpoint, wantEncoding string }{
		{address, "", ""},
		{"s3://lake?region=us-east-1&use_path_style=true", server.URL, ""},
		{address + "&request_checksum_calculation=when_supported", "", "aws-chunked"},
	} {
		t.Setenv("AWS_ENDPOINT_URL", c.environmentEndpoint)
		u, err := url.Parse(c.address)
		must(t, err)
		b, err := newBucket(u)
		must(t, err)
		must(t, b.connect(t.Context()))
		must(t, b.create(t.Context(), "key", io.NewSectionReader(strings.NewReader("{}"), 0, 2)))
		if got := <-encodings; got != c.wantEncoding {
			t.Errorf("%s: Content-Encoding is %q, want %q", c.address, got, c.wantEncoding)
		}
		must(t, b.close())
	}
}
