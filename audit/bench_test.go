package audit

import (
	"strings"
	"testing"
)

// typical makes a line of about 550 bytes.
var typical = Event{Type: "decision", MissionID: "m_0123456789abcdef", Members: []byte(
	`{"decision":"permit","grant":"notify_reviewer","method":"POST","host":"chat.example.com","path":"/api/notify",` +
		`"parameters":["group","text"],"evaluation_id":"` + strings.Repeat("e", 32) + `","digest":"` + strings.Repeat("d", 64) + `"}`)}

func BenchmarkAppend(b *testing.B) {
	l := openLog(b, optionsIn(b.TempDir()), standard)
	b.ReportAllocs()
	b.ResetTimer()
	for range b.N {
		if err := l.Append(typical); err != nil {
			b.Fatal(err)
		}
	}
	must(b, l.Close())
}

func BenchmarkCommitParallel(b *testing.B) {
	l := openLog(b, optionsIn(b.TempDir()), standard)
	b.SetParallelism(16)
	b.ReportAllocs()
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			if err := l.Commit(b.Context(), typical); err != nil {
				b.Error(err)
				return
			}
		}
	})
}

func BenchmarkOpenCommitClose(b *testing.B) {
	o := optionsIn(b.TempDir())
	session(b, o, oneFile, 1)
	for b.Loop() {
		l, err := Open(o)
		must(b, err)
		must(b, l.Commit(b.Context(), typical))
		must(b, l.Close())
	}
}

func BenchmarkVerify100k(b *testing.B) {
	o := optionsIn(b.TempDir())
	l := openLog(b, o, standard)
	for range 100_000 {
		must(b, l.Append(typical))
	}
	must(b, l.Close())
	for b.Loop() {
		verified(b, o)
	}
}
