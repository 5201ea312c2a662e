package workcopy

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
)

const (
	// maxShownBytes bounds a file whose lines are compared.
	maxShownBytes = 4 << 20
	// maxLineBytes is where a longer line is broken.
	maxLineBytes = 1 << 20
)

// Diff writes the new commits, and then how each file differs from the host's. Characters
// that a terminal would act on or hide are written as escapes.
func (c *Copy) Diff(ctx context.Context, ch *Changes, to io.Writer) error {
	raw, feed := io.Pipe()
	defer raw.Close()
	go func() { feed.CloseWithError(c.writeDiff(ctx, ch, feed)) }()
	for lines := bufio.NewReaderSize(raw, maxLineBytes); ; {
		line, readErr := lines.ReadSlice('\n')
		cells := strings.Split(string(line), "\t")
		for i, cell := range cells {
			cells[i] = safetext.Message(cell)
		}
		if _, err := io.WriteString(to, strings.Join(cells, "\t")); err != nil {
			return err
		}
		if readErr == io.EOF {
			return nil
		} else if readErr != nil && len(line) < maxLineBytes {
			return readErr
		}
	}
}

func (c *Copy) writeDiff(ctx context.Context, ch *Changes, to io.Writer) error {
	for _, b := range ch.Branches {
		if objects := b.repo.objects; objects != nil && len(b.Commits) > 0 {
			fmt.Fprintf(to, "=== commits on %s\n", safetext.Line(b.Name))
			if err := objects.Run(ctx, strings.NewReader(b.New+"\n"+objects.known), to, "log", "--stdin", "--reverse", "--patch", "-m", "--root",
				"--no-ext-diff", "--no-textconv", "--no-color", "--no-show-signature", "--format=medium"); err != nil {
				return err
			}
		}
	}
	for _, f := range ch.Files {
		name := safetext.Line(f.Path)
		fmt.Fprintf(to, "=== %s %s\n", f.Status, strings.TrimPrefix(safetext.Line(f.From)+" -> "+name, " -> "))
		if f.Status == Renamed {
			continue
		}
		if f.host.Mode != f.copy.Mode && f.copy.isFile() {
			fmt.Fprintf(to, "new mode %o\n", f.copy.Mode)
		}
		before, beforeErr := readShown(c.slot.Project, f.Path, f.host)
		after, err := readShown(c.Dir(), f.Path, f.copy)
		switch {
		case cmp.Or(beforeErr, err) != nil:
			return cmp.Or(beforeErr, err)
		case max(len(before), len(after)) > maxShownBytes || bytes.IndexByte(before, 0) >= 0 || bytes.IndexByte(after, 0) >= 0:
			fmt.Fprintf(to, "not shown, since it is binary or over 4 MiB: %d bytes, and before %d\n", f.copy.Size, f.host.Size)
		default:
			fmt.Fprint(to, udiff.Unified("a/"+name, "b/"+name, string(before), string(after)))
		}
	}
	return nil
}

func readShown(root, name string, listed stamp) ([]byte, error) {
	if !listed.isFile() {
		return nil, nil
	}
	content, err := open(root, name, listed)
	if err != nil {
		return nil, err
	}
	defer content.Close()
	return io.ReadAll(io.LimitReader(content, maxShownBytes+1))
}
