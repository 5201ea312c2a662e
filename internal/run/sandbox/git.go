package sandbox

import (
	"fmt"
	"strconv"
)

// GitSetting is a key of git's configuration, with a value.
type GitSetting struct{ Key, Value string }

// addGitSettings numbers the settings after those that the user's own variables have.
func addGitSettings(env map[string]string, settings []GitSetting) {
	count, _ := strconv.ParseUint(env["GIT_CONFIG_COUNT"], 10, 16) // git could not have used another value
	for _, setting := range settings {
		env[fmt.Sprint("GIT_CONFIG_KEY_", count)], env[fmt.Sprint("GIT_CONFIG_VALUE_", count)] = setting.Key, setting.Value
		count++
		env["GIT_CONFIG_COUNT"] = fmt.Sprint(count)
	}
}
