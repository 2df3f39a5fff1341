package objects

import (
	"context"
	"crypto/rand"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/progress"
)

const (
	// entriesPerFolder is one page of a bucket's listing. Two listings then
	// find the newest of a million entries, even if old ones have expired.
	entriesPerFolder = 1000
	// trustFor is how long the entry after a known head is sure not to expire.
	trustFor = time.Hour
	// tidyEvery bounds the life of files staged by a process that died unnoticed.
	tidyEvery = 64
)

// An entry commits files. Whoever creates one has finished the one before, so
// only the newest can be unfinished.
type entry struct {
	header
	Sequence int64     `json:"sequence"`
	Writer   string    `json:"writer"` // random, and new for each entry
	Time     time.Time `json:"time"`
	// State is the partition's progress with this entry and all before it.
	progress.State
	// Removes is the file of dead letters that Files replace.
	Removes string       `json:"removes,omitempty"`
	Files   []stagedFile `json:"files,omitempty"`
}

type stagedFile struct {
	Staged string `json:"staged"`
	Path   string `json:"path"`
}

// isIntact keeps a damaged entry from hiding records, or naming files outside the sink.
func (e *entry) isIntact(sequence int64) bool {
	return e.Sequence == sequence && e.Valid() &&
		(e.Removes == "" || fs.ValidPath(e.Removes) && strings.HasPrefix(e.Removes, lettersDir+"/")) &&
		!slices.ContainsFunc(e.Files, func(f stagedFile) bool {
			return !fs.ValidPath(f.Path) || !fs.ValidPath(f.Staged) || !strings.HasPrefix(f.Staged, stagingDir+"/")
		})
}

// A commitLog is one goroutine's view of a log that other processes share.
type commitLog struct {
	store store
	name  string
	// readOnly leaves an unfinished entry as it is, for a dry run.
	readOnly bool

	head   int64           // the newest entry known, which is finished; 0 for none
	writer string          // of the head
	state  *progress.State // of the head
	looked time.Time
	untidy bool // files may be staged that no entry will name
}

func (l *commitLog) key(sequence int64) string {
	return fmt.Sprintf("%s/%s/%09d/%012d", logDir, l.name, sequence/entriesPerFolder, sequence)
}

// read returns nil if there is no such entry.
func (l *commitLog) read(ctx context.Context, sequence int64) (*entry, error) {
	e, err := readDocument[entry](ctx, l.store, l.key(sequence))
	if e != nil && !e.isIntact(sequence) {
		return nil, fault.Topic("%s is damaged: its sequence, offsets or paths are wrong", l.key(sequence))
	}
	return e, err
}

// catchUp finds the newest entry, and finishes it in case its writer has not.
func (l *commitLog) catchUp(ctx context.Context) error {
	if _, err := l.verifyHead(ctx); err != nil {
		return err
	}
	if time.Since(l.looked) < trustFor {
		if next, err := l.read(ctx, l.head+1); next == nil {
			return err
		}
	}
	listed, err := l.newestListed(ctx)
	if err != nil {
		return err
	}
	var newest *entry
	for sequence := max(listed, l.head+1); ; sequence++ {
		next, err := l.read(ctx, sequence)
		if err != nil {
			return err
		}
		if next == nil {
			break
		}
		newest = next
	}
	if newest != nil {
		if err := l.advance(ctx, newest); err != nil {
			return err
		}
	}
	l.untidy = l.untidy || newest != nil || l.looked.IsZero()
	l.looked = time.Now()
	return nil
}

// verifyHead forgets the head unless it is still stored. It is not if the
// directory has been deleted, or restored from a backup.
func (l *commitLog) verifyHead(ctx context.Context) (stored bool, err error) {
	if l.head == 0 {
		return true, nil
	}
	e, err := l.read(ctx, l.head)
	if stored = e != nil && e.Writer == l.writer; !stored && err == nil {
		*l = commitLog{store: l.store, name: l.name, readOnly: l.readOnly}
	}
	return stored, err
}

func (l *commitLog) newestListed(ctx context.Context) (int64, error) {
	folders, err := l.store.list(ctx, path.Join(logDir, l.name), false)
	if err != nil {
		return 0, err
	}
	for _, folder := range slices.Backward(folders) {
		if _, ok := sequenceOf(folder); !ok {
			continue
		}
		keys, err := l.store.list(ctx, folder, false)
		if err != nil {
			return 0, err
		}
		for _, key := range slices.Backward(keys) {
			if sequence, _ := sequenceOf(key); key == l.key(sequence) {
				return sequence, nil
			}
		}
	}
	return 0, nil
}

// sequenceOf reads the number that starts a key's last part.
func sequenceOf(key string) (int64, bool) {
	digits, _, _ := strings.Cut(path.Base(key), "-")
	sequence, err := strconv.ParseInt(digits, 10, 64)
	return sequence, err == nil
}

// draft returns the entry that would follow the head, without files.
func (l *commitLog) draft(state *progress.State) *entry {
	return &entry{
		header: current, Sequence: l.head + 1, Writer: strings.ToLower(rand.Text()[:16]),
		Time: time.Now().UTC().Truncate(time.Millisecond), State: state.Value(),
	}
}

// stage stores a file, unless it is empty, for the draft to publish under key.
// If that fails, the draft and its other files are dropped.
func (l *commitLog) stage(ctx context.Context, draft *entry, file *gzipFile, key string) error {
	if file.length == 0 {
		return nil
	}
	staged := fmt.Sprintf("%s/%s/%012d-%s-%d", stagingDir, l.name, draft.Sequence, draft.Writer, len(draft.Files))
	if err := l.store.create(ctx, staged, file.content()); err != nil {
		l.untidy = true
		for _, f := range draft.Files {
			_ = l.store.remove(ctx, f.Staged) // retries must not fill the disk; tidy takes what this leaves
		}
		return err
	}
	draft.Files = append(draft.Files, stagedFile{Staged: staged, Path: key})
	return nil
}

// commit makes the draft the next entry and publishes its files. If another
// writer was first, it catches up and reports false. After an error the entry
// may exist, and a call with the same draft finds out.
func (l *commitLog) commit(ctx context.Context, draft *entry) (won bool, err error) {
	winner, err := claim(ctx, l.store, l.key(draft.Sequence), draft)
	if err != nil {
		return false, err
	}
	if winner == draft {
		// The entry claims all that its predecessor covers, so it must not outlast a restore that came just before it.
		if stored, err := l.verifyHead(ctx); err != nil {
			return false, err
		} else if !stored {
			return false, l.withdraw(ctx, draft)
		}
	}
	if won = winner.Writer == draft.Writer; won {
		err = l.advance(ctx, draft)
	} else {
		err = l.catchUp(ctx)
	}
	if err == nil && (l.untidy || l.head%tidyEvery == 0) {
		err = l.tidy(ctx)
	}
	return won, err
}

// withdraw removes an entry that was just created, with its staged files.
func (l *commitLog) withdraw(ctx context.Context, e *entry) error {
	err := l.store.remove(ctx, l.key(e.Sequence))
	for _, f := range e.Files {
		if err == nil {
			err = l.store.remove(ctx, f.Staged)
		}
	}
	return err
}

func (l *commitLog) advance(ctx context.Context, to *entry) error {
	if !l.readOnly {
		if err := l.finish(ctx, to); err != nil {
			return err
		}
	}
	l.head, l.writer, l.state = to.Sequence, to.Writer, &to.State
	return nil
}

// finish may be repeated by anyone at any time. It removes first, so that no
// record is seen both as a row and as a dead letter.
func (l *commitLog) finish(ctx context.Context, e *entry) error {
	if e.Removes != "" {
		if err := l.store.remove(ctx, e.Removes); err != nil {
			return err
		}
	}
	for _, f := range e.Files {
		if err := l.store.move(ctx, f.Staged, f.Path); err != nil {
			return err
		}
	}
	return nil
}

// tidy removes the files staged for a sequence number that another writer
// took. They can never be committed, so no clock has to decide.
func (l *commitLog) tidy(ctx context.Context) error {
	keys, err := l.store.list(ctx, path.Join(stagingDir, l.name), false)
	if err != nil {
		return err
	}
	for _, key := range keys {
		sequence, _ := sequenceOf(key)
		if !stagedName.MatchString(key) || sequence > l.head {
			continue
		}
		e, err := l.read(ctx, sequence)
		if err != nil {
			return err
		}
		// A power cut can undo a move that its maker had not yet synced.
		if e != nil && slices.ContainsFunc(e.Files, func(f stagedFile) bool { return f.Staged == key }) {
			err = l.finish(ctx, e)
		} else {
			err = l.store.remove(ctx, key)
		}
		if err != nil {
			return err
		}
	}
	l.untidy = false
	return nil
}
