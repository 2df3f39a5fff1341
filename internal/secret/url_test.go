package secret_test

import (
	"fmt"
	"testing"

	"github.com/protobridge/protobridge/internal/secret"
)

func TestAddURLRegistersEverySecret(t *testing.T) {
	for address, secrets := range map[string][]string{
		"postgres://u:one%2fa@h/db":                              {"one/a", "one%2fa", "one%2Fa"},
		"postgres://h/db?password=two-a&password=two+b":          {"two-a", "two b"},
		"postgres://h/db?sslpassword=three%zz;a":                 {"three%zz;a"},
		"https://h/token?apikey=four-a&code=four-b":              {"four-a", "four-b"},
		"s3://b?endpoint=http://u:five@a@h:port":                 {"five@a"},
		"s3://b?endpoint=http%3A%2F%2Fu%3Asix%2540a%40h":         {"six@a", "six%40a"},
		"s3://b?endpoint=http%3A%2F%2Fh%3Fa%3D1%26sig%3Dseven-a": {"seven-a"},
		"postgres://u:eight%22a@h":                               {`eight"a`, `eight\"a`},
	} {
		secret.AddURL(address)
		for _, value := range secrets {
			if got := secret.Mask(value); got != "***" {
				t.Errorf("%s: %q is printed as %q", address, value, got)
			}
		}
	}
}

func TestAddURLLeavesOtherParametersVisible(t *testing.T) {
	const address = "s3://lake?endpoint=http://storage:8333&kmskeyid=alias-1&sslkey=/tls/client.pem&role=arn:aws:iam::1:role/a@b"
	secret.AddURL(address)
	if got := secret.Mask(address); got != address {
		t.Errorf("got %s", got)
	}
}

func ExampleMaskValue() {
	for _, value := range []string{"mysql://u:a/b@h/db", "host=h password=a b", "ftp://h?any=a", "ftp://h?token=a@b", "(?i)prod"} {
		fmt.Println(secret.MaskValue(value))
	}
	// Output:
	// mysql://***@h/db
	// host=h password=***
	// ftp://h?any=***
	// ftp://***
	// (?i)prod
}
