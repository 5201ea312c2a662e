package main

import (
	"cmp"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
)

// newLogger gives serve a full log, in JSON unless a person is watching, and
// other commands a bare one that reads like their own messages.
func newLogger(out *output, serving bool, asked string) (*zap.Logger, error) {
	level, encoder := "warn", zapcore.NewConsoleEncoder(zapcore.EncoderConfig{
		NameKey: "name", MessageKey: "msg", ConsoleSeparator: " ", EncodeTime: zapcore.RFC3339TimeEncoder,
		EncodeName: func(_ string, to zapcore.PrimitiveArrayEncoder) { to.AppendString("egress-pep:") },
	})
	if serving {
		layout := zap.NewProductionEncoderConfig()
		layout.EncodeTime, layout.NameKey = zapcore.ISO8601TimeEncoder, ""
		if level, encoder = "info", zapcore.NewJSONEncoder(layout); !out.json && isTerminal(out.stderr) {
			encoder = zapcore.NewConsoleEncoder(layout)
		}
	}
	threshold, err := zapcore.ParseLevel(cmp.Or(asked, level))
	if err != nil {
		return nil, usagef("unknown --log-level %s; use debug, info, warn or error", safetext.Quote(asked))
	}
	// An agent can cause some messages at will. The audit log has them all.
	const burst, thenEvery = 20, 1000
	core := zapcore.NewSamplerWithOptions(zapcore.NewCore(encoder, zapcore.Lock(out.stderr), threshold), time.Second, burst, thenEvery)
	return zap.New(core).Named("egress-pep"), nil
}
