package yamlfile

import "bytes"

// countSeparators estimates a file's keys and values, since the library has no limit on them and
// takes 200 bytes for each. It never gives less than a third of their number.
func countSeparators(data []byte) (count int) {
	isUTF16 := bytes.IndexByte(data, 0) >= 0
	var latest byte
	var inComment bool
	for i, b := range data {
		before, after := data[max(i-1, 0)], data[min(i+1, len(data)-1)]
		// What looks like a comment may be within quotes, and so is trusted only up to the next one.
		inComment = (inComment && b >= ' ' && b <= '~' && b != '"' && b != '\'') || (b == '#' && before <= ' ' && !isUTF16)
		mayEndToken := after <= ' ' || after > '~' || i == len(data)-1
		switch {
		case inComment:
		case b == ',', b == '[', b == '{', b == '-' && mayEndToken:
			count, latest = count+1, b
		case b == '?', b == ':' && (mayEndToken || before == '"' || before == '\''):
			// In brackets, the key has been counted.
			if count++; latest != ',' && latest != '{' {
				count++
			}
			latest = b
		}
	}
	return count
}
