package auth_test

import (
	"crypto/x509"
	"encoding/pem"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"github.com/protobridge/protobridge/internal/config"
)

func TestFilesWithAByteOrderMarkAndCRLF(t *testing.T) {
	server := serve(t, httptest.NewTLSServer, echo)
	save := func(text string) string {
		return write(t, filepath.Join(t.TempDir(), "file"), []byte("\uFEFF"+strings.ReplaceAll(text, "\n", "\r\n")))
	}
	key, err := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	certificate := save(string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	get := client(t, config.Registry{
		URL:    config.List{server.URL},
		Bearer: config.Bearer{TokenFile: save("saved-token\n")},
		TLS:    config.TLS{CAFile: certificate, CertFile: certificate, KeyFile: save(string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))},
	})
	if got, err := get(""); got != "Bearer saved-token" {
		t.Errorf("the registry got %q, %v", got, err)
	}
}
