package lockfile

// parseBun reads bun.lock as YAML, since it is JSON with trailing commas. Each package is
// a list that starts with NAME@VERSION.
func parseBun(data []byte) ([]string, error) {
	documents, err := yamlDocuments(data, "bun install --lockfile-only")
	var entries []string
	for _, document := range documents {
		for _, pkg := range members(member(document, "packages")) {
			if len(pkg.Content) > 0 {
				entries = append(entries, npmEntries(splitSpecifier(pkg.Content[0].Value))...)
			}
		}
	}
	return entries, err
}
