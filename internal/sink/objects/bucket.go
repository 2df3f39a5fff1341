package objects

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"path"
	"strings"
	"sync"
	"time"

	"gocloud.dev/blob"
	_ "gocloud.dev/blob/azureblob" // registers azblob://
	_ "gocloud.dev/blob/gcsblob"   // registers gs://
	_ "gocloud.dev/blob/s3blob"    // registers s3://
	"gocloud.dev/gcerrors"

	"github.com/protobridge/protobridge/internal/fault"
)

const (
	// requestTime turns a silent server into an outage. An upload gets a
	// second more for each slowestUpload bytes.
	requestTime   = time.Minute
	slowestUpload = 128 << 10
	uploadBuffer  = 4 << 20
)

// A bucket is a store in S3, Google Cloud Storage or Azure Blob Storage.
type bucket struct {
	url    url.URL // without the path
	prefix string  // empty, or ends in a slash
	blobs  *blob.Bucket
	copied sync.Map // the keys that move has copied and not yet deleted
}

func newBucket(u *url.URL) (*bucket, error) {
	query, err := url.ParseQuery(u.RawQuery)
	switch {
	case u.User != nil:
		return nil, fault.Setup("SINK", "a bucket's URL takes no credentials; give them as the cloud's own tools do, such as in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
	case u.Host == "":
		return nil, fault.Setup("SINK", "the URL names no bucket; write %s://bucket/prefix", u.Scheme)
	case u.Port() != "":
		return nil, fault.Setup("SINK", "%s is not a bucket's name; for another S3 server write s3://bucket/prefix?endpoint=http://%[1]s", u.Host)
	case err != nil || u.Fragment != "":
		return nil, fault.Setup("SINK", "the URL's query is malformed; write # as %%23, ; as %%3B and %% as %%25")
	}
	if err := checkEndpoints(u.Scheme, query); err != nil {
		return nil, err
	}
	b := &bucket{url: url.URL{Scheme: u.Scheme, Host: u.Host}}
	if prefix := path.Join("/", query.Get("prefix"), u.Path); prefix != "/" {
		b.prefix = prefix[1:] + "/"
	}
	query.Del("prefix")
	if u.Scheme == "s3" {
		setS3Defaults(query)
	}
	b.url.RawQuery = query.Encode()
	return b, nil
}

func (b *bucket) String() string {
	return b.url.Scheme + "://" + path.Join(b.url.Host, b.prefix)
}

func (b *bucket) close() error {
	if b.blobs == nil {
		return nil
	}
	return b.blobs.Close()
}

func (b *bucket) connect(ctx context.Context) error {
	if b.blobs == nil {
		// Credentials keep this context for their renewals.
		blobs, err := blob.OpenBucket(context.WithoutCancel(ctx), b.url.String())
		if err != nil {
			return err
		}
		b.blobs = blobs
	}
	ctx, cancel := context.WithTimeout(ctx, requestTime)
	defer cancel()
	if err := b.findS3Credentials(ctx); err != nil {
		return err
	}
	_, _, err := b.blobs.ListPage(ctx, blob.FirstPageToken, 1, &blob.ListOptions{Prefix: b.prefix + formatKey})
	return err
}

func (b *bucket) transient(err error) bool { return cloudTrouble(err) }

func (b *bucket) read(ctx context.Context, key string) ([]byte, error) {
	return b.readStart(ctx, key, -1)
}

// readStart reads length bytes, or all if that is negative.
func (b *bucket) readStart(ctx context.Context, key string, length int64) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTime)
	defer cancel()
	reader, err := b.blobs.NewRangeReader(ctx, b.prefix+key, 0, length, nil)
	if noSuchObject(err) {
		return nil, fmt.Errorf("%s: %w", key, fs.ErrNotExist)
	}
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	return io.ReadAll(reader)
}

// exists reads a byte, since the reply to a HEAD request does not say who found nothing.
func (b *bucket) exists(ctx context.Context, key string) (bool, error) {
	_, err := b.readStart(ctx, key, 1)
	return err == nil, ignoreAbsent(err)
}

func (b *bucket) create(ctx context.Context, key string, content *io.SectionReader) error {
	ctx, cancel := context.WithTimeout(ctx, requestTime+time.Duration(content.Size()/slowestUpload)*time.Second)
	defer cancel()
	contentType := "application/json"
	if strings.HasPrefix(key, stagingDir) {
		contentType = "application/gzip"
	}
	var err error
	if client := b.s3(); client != nil {
		err = b.putS3(ctx, client, key, contentType, content)
	} else {
		err = b.blobs.Upload(ctx, b.prefix+key, content, &blob.WriterOptions{
			ContentType: contentType, IfNotExist: true, BufferSize: int(min(content.Size()+1, uploadBuffer)), MaxConcurrency: 1,
		})
	}
	if gcerrors.Code(err) == gcerrors.FailedPrecondition || takenInS3(err) {
		return fmt.Errorf("%s: %w", key, fs.ErrExist)
	}
	return err
}

// move copies and deletes, since buckets share no way to rename. If the process
// ends between the two and a loader takes the copy away, nothing shows that it
// was made. It is then made again, as the alternative could lose it.
func (b *bucket) move(ctx context.Context, from, to string) error {
	if _, done := b.copied.Load(from); !done {
		if err := b.copy(ctx, from, to); err != nil {
			return b.unlessGone(ctx, from, err)
		}
		b.copied.Store(from, nil)
	}
	if err := b.remove(ctx, from); err != nil {
		return err
	}
	b.copied.Delete(from)
	return nil
}

// copy looks for the target first, since some servers ignore the condition.
func (b *bucket) copy(ctx context.Context, from, to string) error {
	if there, err := b.exists(ctx, to); there || err != nil {
		return err
	}
	copying, cancel := context.WithTimeout(ctx, 5*requestTime)
	defer cancel()
	err := b.blobs.Copy(copying, b.prefix+to, b.prefix+from, &blob.CopyOptions{BeforeCopy: copyOnlyIfAbsent})
	if err != nil {
		if there, _ := b.exists(ctx, to); there {
			return nil // another process was quicker, or only the reply was lost
		}
	}
	return err
}

func (b *bucket) remove(ctx context.Context, key string) error {
	removing, cancel := context.WithTimeout(ctx, requestTime)
	defer cancel()
	if err := b.blobs.Delete(removing, b.prefix+key); err != nil {
		return b.unlessGone(ctx, key, err)
	}
	return nil
}

// unlessGone returns the error of a call on key, unless key is absent.
func (b *bucket) unlessGone(ctx context.Context, key string, failure error) error {
	if _, err := b.readStart(ctx, key, 1); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return failure
}

func (b *bucket) list(ctx context.Context, dir string, deep bool) (keys []string, err error) {
	opts := &blob.ListOptions{Prefix: b.prefix + strings.TrimPrefix(dir+"/", "./"), Delimiter: "/"}
	if deep {
		opts.Delimiter = ""
	}
	for token := blob.FirstPageToken; len(token) > 0; {
		var page []*blob.ListObject
		listing, cancel := context.WithTimeout(ctx, requestTime)
		page, token, err = b.blobs.ListPage(listing, token, entriesPerFolder, opts)
		cancel()
		if err != nil {
			return nil, err
		}
		for _, object := range page {
			// Consoles and some servers show a folder as an empty object.
			if object.IsDir || !strings.HasSuffix(object.Key, "/") {
				keys = append(keys, path.Clean(strings.TrimPrefix(object.Key, b.prefix)))
			}
		}
	}
	return keys, nil
}
