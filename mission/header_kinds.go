package mission

import (
	"strings"

	"github.com/egress-pep/egress-pep/internal/base/lazy"
)

// headerKind is what the gateway knows about a header that a grant does not list.
type headerKind int

const (
	unknownHeader headerKind = iota
	// ordinaryHeader says how to read the request or what answer is wanted, and picks no recipient.
	ordinaryHeader
	// telemetryHeader describes the client. No service needs it.
	telemetryHeader
	// destinationHeader picks a recipient, a source, an account or an audience.
	destinationHeader
)

func setOf(names string) map[string]bool {
	set := map[string]bool{}
	for name := range strings.FieldsSeq(names) {
		set[name] = true
	}
	return set
}

// These hold names as foldHeader spells them. Prefer and Content-Location are not ordinary,
// since each can carry a URL that the service acts on.
var (
	ordinaryNames = setOf(`accept accept-charset accept-encoding accept-language git-protocol depth priority
		content-type content-encoding content-language content-disposition content-range content-md5 content-digest repr-digest digest
		if-match if-none-match if-modified-since if-unmodified-since if-range range cache-control pragma date
		user-agent origin referer dnt upgrade-insecure-requests x-requested-with idempotency-key x-idempotency-key
		sec-fetch-dest sec-fetch-mode sec-fetch-site sec-fetch-user sec-ch-ua sec-ch-ua-mobile sec-ch-ua-platform
		sec-websocket-protocol sec-websocket-extensions grpc-timeout grpc-encoding grpc-accept-encoding
		api-version x-api-version anthropic-version notion-version stripe-version x-github-api-version x-ms-version mcp-protocol-version
		x-amz-date x-amz-content-sha256 x-amz-decoded-content-length x-amz-trailer x-amz-sdk-checksum-algorithm x-amz-checksum-mode
		x-amz-checksum-crc32 x-amz-checksum-crc32c x-amz-checksum-crc64nvme x-amz-checksum-sha1 x-amz-checksum-sha256 x-goog-hash x-ms-date`)

	telemetryNames = lazy.Regexp(`^(traceparent|tracestate|baggage|b3|sentry-trace|newrelic|uber-trace-id|grpc-trace-bin|x-cloud-trace-context|x-amzn-trace-id|` +
		`(x-|x-client-|x-ms-client-)?request-id|x-correlation-id|x-amz-user-agent|x-goog-api-client|x-ms-useragent|` +
		`(x-b3|x-datadog|ot-tracer|x-stainless|x-stripe-client|amz-sdk)-.*)$`)

	// Vendors put a prefix of their own before the same few words. The list cannot be complete,
	// which is why version 2 refuses what is not listed.
	destinationNames = lazy.Regexp(`(^|-)(destination|copy|rename|symlink|manifest|target|redirect|location|url|uri|link|callback|webhook|forward|` +
		`to|cc|bcc|recipients?|email|channel|topic|bucket|grant|acl|public|share|audience|visibility|` +
		`account|tenant|organi[sz]ation|org|project|workspace|team|impersonate|sudo|behalf|(as|select)-(user|admin))(id)?(-|$)|` +
		`^(x-)?(source|attach|actions|click|call)$|^(stripe-context|dropbox-api-.*|x-container-(read|write))$`)
	// These can have such a word, but name an operation, label an object, or repeat an MCP call's body.
	harmlessNames = lazy.Regexp(`^(x-amz-target|x-(amz|goog|ms)-meta-.*|mcp-.*)$`)
)

// foldHeader gives one spelling to the names that CGI and its heirs confuse.
func foldHeader(name string) string {
	return strings.Map(func(r rune) rune {
		if r == '_' || r == '.' {
			return '-'
		}
		return r
	}, strings.ToLower(name))
}

func kindOf(name string) headerKind {
	if ordinaryNames[strings.ToLower(name)] {
		return ordinaryHeader
	}
	switch name = foldHeader(name); {
	case telemetryNames().MatchString(name):
		return telemetryHeader
	case destinationNames().MatchString(name) && !harmlessNames().MatchString(name):
		return destinationHeader
	}
	return unknownHeader
}
