package rig

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/klauspost/compress/gzip"
	"gocloud.dev/blob"
	"gocloud.dev/blob/s3blob"
)

// The credentials of the server that scripts/servers starts.
const s3Key, s3Secret, s3Region = "test", "test", "us-east-1"

// ToFolder drains the topic into a new folder.
func (t *Topic) ToFolder(ctx context.Context) (Usage, error) {
	dir := t.rig.path(freshName())
	defer os.RemoveAll(dir)
	return t.drain(ctx, Product("SINK=file://"+dir), func(l *ledger) error { return l.readFiles(os.DirFS(dir)) })
}

// ToS3 drains the topic into a new bucket.
func (t *Topic) ToS3(ctx context.Context, endpoint string) (_ Usage, err error) {
	name := freshName()
	client := s3.New(s3.Options{
		BaseEndpoint: &endpoint, UsePathStyle: true, Region: s3Region,
		Credentials: credentials.NewStaticCredentialsProvider(s3Key, s3Secret, ""),
	})
	bucket, err := s3blob.OpenBucket(ctx, client, name, nil)
	if err != nil {
		return Usage{}, err
	}
	defer bucket.Close()
	if _, err := client.CreateBucket(ctx, &s3.CreateBucketInput{Bucket: &name}); err != nil {
		return Usage{}, err
	}
	defer cleanUp(&err, func(ctx context.Context) error {
		if err := emptyBucket(ctx, bucket); err != nil {
			return err
		}
		_, err := client.DeleteBucket(ctx, &s3.DeleteBucketInput{Bucket: &name})
		return err
	})
	product := Product(fmt.Sprintf("SINK=s3://%s?region=%s&endpoint=%s", name, s3Region, endpoint))
	return t.drain(ctx, product, func(l *ledger) error { return l.readFiles(bucket) },
		"AWS_ACCESS_KEY_ID="+s3Key, "AWS_SECRET_ACCESS_KEY="+s3Secret, "AWS_EC2_METADATA_DISABLED=true")
}

func emptyBucket(ctx context.Context, bucket *blob.Bucket) error {
	for objects := bucket.List(nil); ; {
		object, err := objects.Next(ctx)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = bucket.Delete(ctx, object.Key)
		}
		if err != nil {
			return err
		}
	}
}

// readFiles enters the rows of the topic's published files.
func (l *ledger) readFiles(store fs.FS) error {
	return fs.WalkDir(store, l.topic.name, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		file, err := store.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		rows, err := gzip.NewReader(file)
		if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		return l.read(rows)
	})
}
