package objects

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"regexp"

	"github.com/protobridge/protobridge/internal/fault"
)

// A store is a folder or a bucket. Keys are paths with slashes, and a change
// is durable when its call returns.
type store interface {
	fmt.Stringer
	// connect precedes the other calls. It may be repeated, and writes nothing.
	connect(ctx context.Context) error
	// read returns fs.ErrNotExist only if the store itself says so.
	read(ctx context.Context, key string) ([]byte, error)
	// create shows the whole object or none. It returns fs.ErrExist if the key
	// is taken, or is being taken.
	create(ctx context.Context, key string, content *io.SectionReader) error
	// move does nothing if from is absent. A late caller therefore cannot
	// bring back a file that was moved before, wherever that is now.
	move(ctx context.Context, from, to string) error
	// remove does nothing if the key is absent.
	remove(ctx context.Context, key string) error
	// list returns the keys of a folder's files and folders in order or, if
	// deep, of all files below it. It may miss the newest.
	list(ctx context.Context, dir string, deep bool) ([]string, error)
	// transient reports whether the error may pass with no change of set-up.
	transient(err error) bool
	close() error
}

// readDocument returns nil if the key is absent.
func readDocument[T any](ctx context.Context, from store, key string) (*T, error) {
	text, err := from.read(ctx, key)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return parseDocument[T](key, text)
}

func parseDocument[T any](key string, text []byte) (*T, error) {
	var found header
	var document T
	err := json.Unmarshal(text, &found)
	switch {
	case found.Version > current.Version:
		return nil, fault.Setup("SINK", "%s has format version %d, and this release reads up to %d; run a newer release", key, found.Version, current.Version)
	case err == nil && found.Version < 1:
		err = errors.New("it has no format version")
	case err == nil:
		err = json.Unmarshal(text, &document)
	}
	if err != nil {
		return nil, fault.Topic("%s is damaged: %w", key, err)
	}
	return &document, nil
}

func createDocument[T any](ctx context.Context, in store, key string, document T) error {
	text, err := json.Marshal(document)
	if err != nil {
		return err
	}
	text = append(text, '\n')
	return in.create(ctx, key, io.NewSectionReader(bytes.NewReader(text), 0, int64(len(text))))
}

// claim creates the document unless the key is taken, and returns what the key holds.
func claim[T any](ctx context.Context, in store, key string, document *T) (*T, error) {
	if err := createDocument(ctx, in, key, document); !errors.Is(err, fs.ErrExist) {
		return document, err
	}
	winner, err := readDocument[T](ctx, in, key)
	if winner == nil && err == nil {
		err = fmt.Errorf("%s: another process is writing it", key)
	}
	return winner, err
}

var (
	// urlSecrets finds a URL's user and query, where SDKs' errors may show a password or a signature.
	urlSecrets = regexp.MustCompile(`://(?:[^\s"/]*@)?([^\s"?]*)(?:\?[^\s"]*)?`)
	lineBreaks = regexp.MustCompile(`\s*\n[-\s]*`) // with the rules that Azure's errors draw
)

// describe makes an SDK's error fit for a log line.
func describe(err error) string {
	return lineBreaks.ReplaceAllString(urlSecrets.ReplaceAllString(err.Error(), "://$1"), " ")
}
