// Package auth turns security settings into what each client needs.
package auth

import (
	"crypto/tls"
	"crypto/x509"

	"github.com/protobridge/protobridge/internal/config"
	"github.com/protobridge/protobridge/internal/fault"
)

// newTLS reads the PEM files. server starts the names of their settings.
func newTLS(server string, files config.TLS) (*tls.Config, error) {
	c := &tls.Config{MinVersion: tls.VersionTLS12}
	if files.CAFile != "" {
		pem, err := config.ReadText(files.CAFile)
		if err != nil {
			return nil, fault.Setup(server+"_TLS_CA_FILE", "%w", err)
		}
		if c.RootCAs = x509.NewCertPool(); !c.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fault.Setup(server+"_TLS_CA_FILE", "%s holds no PEM certificate", files.CAFile)
		}
	}
	if files.CertFile != "" {
		// Read for each connection, so that a renewed certificate needs no restart.
		c.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return readKeyPair(files) }
		if _, err := c.GetClientCertificate(nil); err != nil {
			return nil, fault.Setup(server+"_TLS_CERT_FILE", "with the unencrypted PEM key in PROTOBRIDGE_%s_TLS_KEY_FILE: %w", server, err)
		}
	}
	return c, nil
}

func readKeyPair(files config.TLS) (*tls.Certificate, error) {
	certificate, err := config.ReadText(files.CertFile)
	if err != nil {
		return nil, err
	}
	key, err := config.ReadText(files.KeyFile)
	if err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(certificate, key)
	return &pair, err
}
