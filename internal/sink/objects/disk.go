package objects

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/protobridge/protobridge/internal/fault"
)

// A disk is a store in a folder. The blob library's own driver never syncs,
// and lets two processes overwrite each other.
type disk struct{ root string }

func newDisk(u *url.URL) (*disk, error) {
	root := u.Path
	switch {
	case u.User != nil || u.RawQuery != "" || u.ForceQuery || u.Fragment != "":
		return nil, fault.Setup("SINK", "a file URL is only a path, such as file:///var/lib/rows; write ? as %%3F and # as %%23")
	case u.Opaque != "":
		return nil, fault.Setup("SINK", "write file:///%[1]s for an absolute path, or file://./%[1]s for a relative one", u.Opaque)
	case u.Host == "." || u.Host == "..":
		root = u.Host + u.Path
	case u.Host == "~":
		return nil, fault.Setup("SINK", "~ is not expanded in a URL; write the whole path, such as file://$HOME%s in a shell", u.Path)
	case u.Host != "" && u.Host != "localhost":
		return nil, fault.Setup("SINK", "write file:///%[1]s for an absolute path, or file://./%[1]s for a relative one", u.Host+u.Path)
	case root == "":
		return nil, fault.Setup("SINK", "the URL names no folder; write one such as file:///var/lib/rows")
	}
	return &disk{root: filepath.Clean(root)}, nil
}

func (d *disk) String() string         { return "folder " + d.root }
func (d *disk) path(key string) string { return filepath.Join(d.root, key) }
func (d *disk) close() error           { return nil }

func (d *disk) connect(context.Context) error { return checkWritable(d.root) }

// checkWritable tells, without writing, whether the folder could be made and filled.
func checkWritable(dir string) error {
	info, err := os.Stat(dir)
	switch {
	case errors.Is(err, fs.ErrNotExist) && dir != filepath.Dir(dir):
		return checkWritable(filepath.Dir(dir))
	case err != nil:
		return err
	case !info.IsDir():
		return fmt.Errorf("%s is not a folder", dir)
	}
	const writeAndSearch = 0o3
	if err := syscall.Access(dir, writeAndSearch); err != nil {
		return fmt.Errorf("user %d cannot write to %s: %w", os.Getuid(), dir, err)
	}
	return nil
}

func (d *disk) transient(err error) bool { return diskTrouble(err) }

func diskTrouble(err error) bool {
	errno, _ := errors.AsType[syscall.Errno](err)
	return errno.Temporary() || slices.Contains([]syscall.Errno{syscall.ENOSPC, syscall.EDQUOT, syscall.EIO, syscall.ESTALE}, errno)
}

func (d *disk) read(ctx context.Context, key string) ([]byte, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return os.ReadFile(d.path(key))
}

// create links a finished file into place, since a link never replaces another.
func (d *disk) create(ctx context.Context, key string, content *io.SectionReader) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	return d.place(key, func(target string) error {
		if err := makeFolder(d.path(tempDir)); err != nil {
			return err
		}
		temp := filepath.Join(d.path(tempDir), rand.Text())
		file, err := os.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
		if err != nil {
			return err
		}
		defer os.Remove(temp)
		_, err = io.Copy(file, io.NewSectionReader(content, 0, content.Size()))
		if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
			return err
		}
		return os.Link(temp, target)
	})
}

func (d *disk) move(_ context.Context, from, to string) error {
	if d.absent(from) {
		return nil
	}
	err := d.place(to, func(target string) error { return os.Rename(d.path(from), target) })
	if errors.Is(err, fs.ErrNotExist) && d.absent(from) {
		return nil
	}
	return err
}

func (d *disk) absent(key string) bool {
	_, err := os.Lstat(d.path(key))
	return errors.Is(err, fs.ErrNotExist)
}

// place has put make a file, and syncs its folder. It tries again if a path
// vanishes: loaders remove empty folders, and a starting process temporary files.
func (d *disk) place(key string, put func(target string) error) (err error) {
	target := d.path(key)
	for range 5 {
		if err = makeFolder(filepath.Dir(target)); err == nil {
			err = put(target)
		}
		if !errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	// The caller goes on to rely on a file that exists, whose maker may not have synced it.
	if err == nil || errors.Is(err, fs.ErrExist) {
		return cmp.Or(syncFolder(filepath.Dir(target)), err)
	}
	return err
}

func (d *disk) remove(_ context.Context, key string) error {
	if err := os.Remove(d.path(key)); err != nil {
		return ignoreAbsent(err)
	}
	return syncFolder(filepath.Dir(d.path(key)))
}

func (d *disk) list(ctx context.Context, dir string, deep bool) (keys []string, err error) {
	entries, err := os.ReadDir(d.path(dir))
	if err != nil {
		return nil, ignoreAbsent(err)
	}
	for _, entry := range entries {
		found := []string{path.Join(dir, entry.Name())}
		if deep && entry.IsDir() {
			if found, err = d.list(ctx, found[0], deep); err != nil {
				return nil, err
			}
		}
		keys = append(keys, found...)
	}
	return keys, nil
}

// makeFolder is os.MkdirAll, made durable.
func makeFolder(dir string) error {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) || dir == filepath.Dir(dir) {
		return err
	}
	if err := makeFolder(filepath.Dir(dir)); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o777); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return syncFolder(filepath.Dir(dir))
}

func syncFolder(dir string) error {
	folder, err := os.Open(dir)
	if err != nil {
		return ignoreAbsent(err) // a loader has taken it already
	}
	return errors.Join(folder.Sync(), folder.Close())
}

func ignoreAbsent(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
