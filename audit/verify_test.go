package audit

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/golang-jwt/jwt/v5"
)

// threeToAFile makes files of three of the tests' records each.
const threeToAFile = 700

type tampering struct {
	name   string
	apply  func(t *testing.T, o Options)
	file   uint64 // 0 for the directory
	line   int
	seq    uint64
	reason string
}

func changing(file uint64, change func([][]byte) [][]byte) func(*testing.T, Options) {
	return func(t *testing.T, o Options) { rewrite(t, filePath(o.Dir, file), change) }
}

func editing(file uint64, index int, from, to string) func(*testing.T, Options) {
	return changing(file, func(l [][]byte) [][]byte {
		l[index] = bytes.Replace(l[index], []byte(from), []byte(to), 1)
		return l
	})
}

func removing(file uint64) func(*testing.T, Options) {
	return func(t *testing.T, o Options) { must(t, os.Remove(filePath(o.Dir, file))) }
}

// sibling writes another chain with the same keys, as another node of a fleet does.
func sibling(t *testing.T, o Options, count int) Options {
	other := optionsIn(t.TempDir())
	other.KeysDir, other.Name = o.KeysDir, "node-b"
	session(t, other, threeToAFile, count)
	return other
}

// Each applies to records 1 to 9, in files 1, 4 and 7.
var tamperings = []tampering{
	{"edited", editing(4, 1, `"n":4`, `"n":5`), 4, 2, 5, "edited"},
	{"edited last", editing(7, 2, `"n":8`, `"n":9`), 7, 3, 9, "edited"},
	{"respaced", editing(1, 0, `"n":0`, `"n": 0`), 1, 1, 1, "edited"},
	{"blank line", editing(4, 0, "\n", "\n\n"), 4, 2, 5, "not a record"},
	{"overlong line", editing(7, 2, `"n"`, strings.Repeat(" ", maxLineBytes)), 7, 3, 9, "longer than"},
	{"dropped", changing(4, func(l [][]byte) [][]byte { return slices.Delete(l, 1, 2) }), 4, 2, 5, "dropped"},
	{"dropped first", changing(1, func(l [][]byte) [][]byte { return l[1:] }), 1, 1, 1, "dropped"},
	{"reordered", changing(4, func(l [][]byte) [][]byte { return [][]byte{l[0], l[2], l[1]} }), 4, 2, 5, "out of order"},
	{"replayed", changing(7, func(l [][]byte) [][]byte { return append(l, l[0]) }), 7, 4, 10, "repeated"},
	{"cut", changing(7, func(l [][]byte) [][]byte { return l[:1] }), 7, 2, 8, "cut"},
	{"cut in a line", editing(7, 2, "}\n", ""), 7, 3, 9, "cut"},
	{"older file cut in a line", editing(4, 2, "}\n", ""), 4, 3, 6, "cut"},
	{"emptied", changing(7, func([][]byte) [][]byte { return nil }), 7, 1, 7, "cut"},
	{"oldest file deleted", removing(1), 4, 1, 1, "deleted"},
	{"middle file deleted", removing(4), 7, 1, 4, "deleted"},
	{"newest file deleted", removing(7), 4, 4, 7, "deleted"},
	{"log deleted", func(t *testing.T, o Options) { must(t, os.RemoveAll(o.Dir)) }, 0, 0, 1, "log was deleted"},
	{"renamed", func(t *testing.T, o Options) {
		must(t, os.Rename(filePath(o.Dir, 4), filePath(o.Dir, 5)))
	}, 5, 1, 4, "renamed"},
	{"spliced", func(t *testing.T, o Options) {
		must(t, os.Rename(filePath(sibling(t, o, 6).Dir, 4), filePath(o.Dir, 4)))
	}, 4, 1, 4, "another chain"},
	{"replaced by a longer log", func(t *testing.T, o Options) {
		must(t, os.RemoveAll(o.Dir))
		must(t, os.Rename(sibling(t, o, 11).Dir, o.Dir))
	}, 7, 3, 9, "replaced"},
}

func TestTamperingIsReportedAndNoWriterHidesIt(t *testing.T) {
	for _, c := range tamperings {
		t.Run(c.name, func(t *testing.T) {
			o := optionsIn(t.TempDir())
			session(t, o, threeToAFile, 9)
			if r := verified(t, o); r.Records != 9 || r.Files != 3 || r.Checkpoint != 9 {
				t.Fatalf("report = %+v", r)
			}
			c.apply(t, o)
			file := o.Dir
			if c.file != 0 {
				file = filePath(o.Dir, c.file)
			}
			if _, got := broken(t, o); got.File != file || got.Line != c.line || got.Seq != c.seq || !strings.Contains(got.Reason, c.reason) {
				t.Fatalf("got %v; want %s, line %d, record %d, %q", got, file, c.line, c.seq, c.reason)
			}

			session(t, o, threeToAFile, 12)
			first, _ := broken(t, o)
			session(t, o, threeToAFile, 1)
			second, _ := broken(t, o)
			if second.Checkpoint != first.Checkpoint+1 || len(second.Breaks) != len(first.Breaks) {
				t.Errorf("the log did not become stable: %+v, then %+v", first, second)
			}
		})
	}
}

func TestAnyChangedByteIsDetected(t *testing.T) {
	o := optionsIn(t.TempDir())
	session(t, o, oneFile, 2)
	file, err := os.OpenFile(filePath(o.Dir, 1), os.O_RDWR, 0)
	must(t, err)
	defer file.Close()
	content, err := os.ReadFile(file.Name())
	must(t, err)
	for i, b := range content {
		_, err := file.WriteAt([]byte{b ^ 1<<(i%8)}, int64(i))
		must(t, err)
		_, _ = broken(t, o)
		_, err = file.WriteAt([]byte{b}, int64(i))
		must(t, err)
	}
	verified(t, o)
}

func TestUnusedDirectoryVerifiesAsEmpty(t *testing.T) {
	root := t.TempDir()
	o := optionsIn(root)
	if r := verified(t, o); r.Records != 0 || len(entries(t, o, Query{})) != 0 {
		t.Errorf("report = %+v", r)
	}
	if made, _ := os.ReadDir(root); len(made) != 0 {
		t.Errorf("reading created %v", made)
	}
	session(t, o, oneFile, 0)
	verified(t, o)
}

func TestCheckpointMustBeGenuine(t *testing.T) {
	o := optionsIn(t.TempDir())
	session(t, o, oneFile, 2)
	genuine, err := o.Anchor.LoadCheckpoint(t.Context(), o.Name)
	must(t, err)
	others, err := sibling(t, o, 1).Anchor.LoadCheckpoint(t.Context(), "")
	must(t, err)
	parts := strings.Split(genuine, ".")
	encode := func(s string) string { return base64.RawURLEncoding.EncodeToString([]byte(s)) }
	for i, signed := range []string{
		"junk", others,
		parts[0] + "." + encode(`{"v":1,"seq":0,"sub":"node-a"}`) + "." + parts[2],
		encode(fmt.Sprintf(`{"alg":"none","typ":%q}`, checkpointType)) + "." + parts[1] + ".",
	} {
		must(t, o.Anchor.SaveCheckpoint(t.Context(), o.Name, uint64(10+i), signed))
		_, fault := broken(t, o)
		wantError(t, fault, "checkpoint is forged")
		_, err := Open(o)
		wantError(t, err, "checkpoint is forged")
	}
}

// The same key signs bundles, whose content an agent partly chooses.
func TestOtherThingsThatTheKeySignedAreNoCheckpoint(t *testing.T) {
	o := optionsIn(t.TempDir())
	session(t, o, oneFile, 1)
	keys, err := openKeyring(o.KeysDir, true)
	must(t, err)
	private, err := keys.privateKey()
	must(t, err)
	for _, typ := range []string{checkpointType, "JWT"} {
		token := jwt.NewWithClaims(jwt.SigningMethodES256, checkpointClaims{Version: 1, RegisteredClaims: jwt.RegisteredClaims{Subject: o.Name}})
		token.Header["typ"], token.Header["kid"] = typ, keys.set.CurrentSigning
		signed, err := token.SignedString(private)
		must(t, err)
		if _, err := parseCheckpoint(keys, o.Name, signed); (err == nil) != (typ == checkpointType) {
			t.Errorf("%s: got %v", typ, err)
		}
	}
}

func TestAnEmptyFileAfterAGapIsReported(t *testing.T) {
	o := optionsIn(t.TempDir())
	session(t, o, oneFile, 3)
	must(t, os.WriteFile(filePath(o.Dir, 7), nil, 0o600))
	if _, fault := broken(t, o); fault.File != filePath(o.Dir, 7) || fault.Seq != 4 {
		t.Errorf("got %v", fault)
	}
}

func TestNoRecordIsPassedOnAfterAFault(t *testing.T) {
	o := optionsIn(t.TempDir())
	session(t, o, oneFile, 3)
	editing(1, 1, `"n":1`, `"n":9`)(t, o)
	var passed []uint64
	_, err := VerifyEach(t.Context(), o, func(e Entry) error {
		passed = append(passed, e.Seq)
		return nil
	})
	if wantError(t, err, "edited"); !slices.Equal(passed, []uint64{1}) {
		t.Errorf("passed on %v", passed)
	}
}
