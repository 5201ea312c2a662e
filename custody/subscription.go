package custody

import (
	"strings"

	"github.com/golang-jwt/jwt/v5"
)

// isSubscriptionToken reports a login of a Claude or ChatGPT subscription. The providers'
// terms allow only the subscriber's own client to hold one.
func isSubscriptionToken(secret string) bool {
	if strings.HasPrefix(secret, "sk-ant-oat") || strings.HasPrefix(secret, "sk-ant-ort") {
		return true
	}
	if !strings.HasPrefix(secret, "eyJ") {
		return false
	}
	var claims struct {
		jwt.RegisteredClaims
		Auth struct {
			Account string `json:"chatgpt_account_id"`
		} `json:"https://api.openai.com/auth"`
	}
	_, _, err := jwt.NewParser().ParseUnverified(secret, &claims)
	return err == nil && claims.Auth.Account != ""
}
