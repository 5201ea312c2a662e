package tokencount

// key is a JSON key that matters. The zero value is any other.
type key uint8

const (
	keyOther key = iota
	keyEnvelope
	keyUsage
	keyIterations
	keyInput
	keyCacheWrite
	keyCacheRead
	keyOutput
	keyThoughts
	keyTotal
	keyCount
)

// OpenAI's cached and reasoning tokens are parts of its input and output, so
// they have no entry. Anthropic's cache counts are in addition to its input, and
// Gemini's thoughts to its output.
var keys = map[string]key{
	"message": keyEnvelope, "response": keyEnvelope,
	"usage": keyUsage, "iterations": keyIterations,
	"input_tokens": keyInput, "prompt_tokens": keyInput,
	"output_tokens": keyOutput, "completion_tokens": keyOutput,
	"cache_creation_input_tokens": keyCacheWrite, "cache_read_input_tokens": keyCacheRead,
	"total_tokens":  keyTotal,
	"usageMetadata": keyUsage, "promptTokenCount": keyInput, "candidatesTokenCount": keyOutput,
	"thoughtsTokenCount": keyThoughts, "totalTokenCount": keyTotal,
}

// maxCount keeps sums far from overflow.
const maxCount = 1 << 40

// usage keeps the highest value of each count, since a stream's are cumulative.
type usage struct {
	counts [keyCount]int64
	// iterations is the highest sum over a usage.iterations list. Anthropic
	// reports compaction there, and leaves it out of the other counts.
	iterations int64
	reported   bool
}

func (u *usage) total() int64 {
	parts := u.counts[keyInput] + u.counts[keyCacheWrite] + u.counts[keyCacheRead] + u.counts[keyOutput] + u.counts[keyThoughts]
	return max(parts, u.counts[keyTotal], u.iterations)
}
