package integration

import (
	"context"
	"io"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/klauspost/compress/gzip"
)

type bucket struct {
	t      *testing.T
	client *s3.Client
	name   string
}

// useS3 makes a new bucket on the server the sink.
func (r *rig) useS3(endpoint string) *bucket {
	const key = "test"
	b := &bucket{t: r.t, name: r.name, client: s3.New(s3.Options{
		Region: "us-east-1", BaseEndpoint: &endpoint, UsePathStyle: true,
		Credentials: aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) {
			return aws.Credentials{AccessKeyID: key, SecretAccessKey: key}, nil
		}),
	})}
	_, err := b.client.CreateBucket(r.t.Context(), &s3.CreateBucketInput{Bucket: &b.name})
	noError(r.t, err)
	r.environment = append(r.environment, "AWS_ACCESS_KEY_ID="+key, "AWS_SECRET_ACCESS_KEY="+key)
	r.set("SINK=s3://"+b.name+"/lake?region=us-east-1&endpoint="+endpoint, "FLUSH_INTERVAL=300ms")
	return b
}

func (b *bucket) rows() []row      { return b.under("lake") }
func (b *bucket) deadLetters() int { return len(b.under("lake/_dead_letters")) }

// under reads every object but those with a path part that loaders hide.
func (b *bucket) under(root string) (rows []row) {
	pages := s3.NewListObjectsV2Paginator(b.client, &s3.ListObjectsV2Input{Bucket: &b.name, Prefix: new(root + "/")})
	for pages.HasMorePages() {
		page, err := pages.NextPage(b.t.Context())
		noError(b.t, err)
		for _, object := range page.Contents {
			if !strings.Contains(strings.TrimPrefix(*object.Key, root), "/_") {
				rows = append(rows, parseRows(b.t, b.unzip(*object.Key))...)
			}
		}
	}
	return rows
}

func (b *bucket) unzip(key string) string {
	object, err := b.client.GetObject(b.t.Context(), &s3.GetObjectInput{Bucket: &b.name, Key: &key})
	noError(b.t, err)
	defer object.Body.Close()
	reader, err := gzip.NewReader(object.Body)
	noError(b.t, err)
	text, err := io.ReadAll(reader)
	noError(b.t, err)
	return string(text)
}
