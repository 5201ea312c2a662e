package audit

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/egress-pep/egress-pep/internal/base/filelock"
	"github.com/egress-pep/egress-pep/internal/base/keyfile"
	"github.com/egress-pep/egress-pep/internal/base/regularfile"
)

const (
	cutSuffix = ".cut"
	// cutType keeps a checkpoint from passing for a cut.
	cutType = "audit-cut+jwt"
)

// Cut says that a log's first records were pruned.
type Cut struct {
	// Seq is that of the last one, which was written at Until.
	Seq   uint64    `json:"seq"`
	Until time.Time `json:"until"`
	At    time.Time `json:"at"`
	Actor string    `json:"actor"`
	// Signed is the JWT that says so, in the file that is named after the first record left.
	Signed string `json:"-"`
}

type cutClaims struct {
	Version int `json:"v"`
	Cut
	MAC string `json:"mac"`
	jwt.RegisteredClaims
}

func cutPath(dir string, first uint64) string {
	return strings.TrimSuffix(filePath(dir, first), fileSuffix) + cutSuffix
}

// readCut returns the zero value for a log that has no cut before its first file.
func readCut(keys *keyring, dir string, files []uint64) (claims cutClaims, err error) {
	if len(files) == 0 {
		return claims, nil
	}
	signed, err := regularfile.Read(cutPath(dir, files[0]), maxLineBytes)
	if errors.Is(err, fs.ErrNotExist) {
		return claims, nil
	} else if err != nil {
		return claims, err
	}
	token, err := keys.parseToken(string(signed), &claims)
	if err != nil || token.Header["typ"] != cutType || claims.Version != 1 || claims.Seq+1 != files[0] {
		return cutClaims{}, errors.New("the note of what was pruned is forged or damaged")
	}
	claims.Signed = string(signed)
	return claims, nil
}

// Prune deletes the records at the start of the log that were written before a time. The rest still verifies. It returns the
// zero Cut if there are none, and refuses a broken log, since pruning could hide the fault.
func Prune(ctx context.Context, o Options, before time.Time, actor string) (Cut, error) {
	// Only one at a time may replace files.
	lock, err := os.Open(filepath.Join(o.Dir, writersDirName))
	if errors.Is(err, fs.ErrNotExist) {
		return Cut{}, nil
	} else if err == nil {
		defer filelock.Release(lock)
		err = filelock.Try(lock, filelock.Exclusive)
	}
	if err != nil {
		return Cut{}, fmt.Errorf("cannot prune %s: %w; wait for any other prune to end", o.Dir, err)
	}
	var last Entry
	isOld := true
	_, err = VerifyEach(ctx, o, func(e Entry) error {
		if isOld = isOld && e.Time.Before(before); isOld {
			last = e
		}
		return nil
	})
	if err != nil || last.Seq == 0 {
		return Cut{}, err
	}
	l, err := Open(o)
	if err != nil {
		return Cut{}, err
	}
	cut, err := l.writer.chain.recordCut(o.Name, last, actor)
	// Closing saves a checkpoint that lies after the cut.
	if err := cmp.Or(err, l.Close()); err != nil {
		return Cut{}, err
	}
	return cut, applyCut(ctx, o.Dir, cut)
}

// recordCut starts a new file, so that no writer adds to one that is to be replaced.
func (c *chain) recordCut(log string, last Entry, actor string) (cut Cut, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	pruned, err := parseLine(last.Line)
	if err != nil {
		return cut, err
	}
	cut = Cut{Seq: last.Seq, Until: last.Time, At: time.Now().UTC(), Actor: actor}
	err = c.locked(func() error {
		at, err := c.findTip(mark{})
		if err == nil && at.offset > 0 {
			err = c.syncPath(filePath(c.dir, at.file))
			at.file, at.offset = at.head.Seq+1, 0
		}
		if err == nil {
			members := fmt.Appendf(nil, `"through_seq":%d,"until":%s,"actor":%s`, cut.Seq, quote(timestamp(cut.Until)), quote(strings.ToValidUTF8(actor, "?")))
			_, err = c.writeOwn(at, newBody(cut.At, typePrune, "", members))
		}
		return err
	})
	if err == nil {
		cut.Signed, err = c.keys.signToken(cutType, cutClaims{1, cut, pruned.mac, jwt.RegisteredClaims{Subject: log}})
	}
	return cut, err
}

// applyCut leaves a log that verifies after each of its steps.
func applyCut(ctx context.Context, dir string, cut Cut) error {
	first := cut.Seq + 1
	files, err := listFiles(dir)
	if err := cmp.Or(err, keyfile.Replace(cutPath(dir, first), []byte(cut.Signed))); err != nil {
		return err
	}
	if at, exists := slices.BinarySearch(files, first); !exists {
		if err := keepFrom(ctx, dir, files[at-1], first); err != nil {
			return err
		}
	}
	entries, err := os.ReadDir(dir)
	var obsolete []string
	for _, entry := range entries {
		if number := numbersIn([]string{entry.Name()}, filepath.Ext(entry.Name())); number != nil && number[0] < first {
			obsolete = append(obsolete, entry.Name())
		}
	}
	return errors.Join(err, removeDurably(dir, obsolete...), os.RemoveAll(filepath.Join(dir, indexDirName)))
}

// keepFrom writes the end of a file as a file of its own.
func keepFrom(ctx context.Context, dir string, file, first uint64) error {
	var kept []byte
	err := newScanner().scan(filePath(dir, file), 0, math.MaxInt64, func(l line) error {
		r, err := parseLine(l.text)
		if r.Seq >= first {
			kept = append(append(kept, l.text...), '\n')
		}
		return cmp.Or(err, ctx.Err())
	})
	if err != nil {
		return err
	}
	return keyfile.Replace(filePath(dir, first), kept)
}

// WriteCopy makes dir a copy of a log, from its lines and its Cut.Signed, which may be "". It checks nothing; [Verify] does.
func WriteCopy(dir, name, signedCut string, lines iter.Seq2[[]byte, error]) error {
	var claims cutClaims
	_, _, _ = jwt.NewParser().ParseUnverified(signedCut, &claims) // without one, the log starts at 1
	err := errors.Join(os.MkdirAll(dir, 0o700), os.WriteFile(filepath.Join(dir, nameFileName), []byte(name), 0o600))
	if signedCut != "" {
		err = errors.Join(err, os.WriteFile(cutPath(dir, claims.Seq+1), []byte(signedCut), 0o600))
	}
	file, createErr := os.Create(filePath(dir, claims.Seq+1))
	if err := cmp.Or(err, createErr); err != nil {
		return err
	}
	out := bufio.NewWriter(file)
	for text, err := range lines {
		if err != nil {
			return errors.Join(err, file.Close())
		}
		if r, flaw := parseLine(text); flaw != nil || r.Seq > claims.Seq {
			_, _ = fmt.Fprintf(out, "%s\n", text) // Flush reports it
		}
	}
	return errors.Join(out.Flush(), file.Close())
}
