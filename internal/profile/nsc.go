package profile

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"strings"
)

// askNSC fills in the URL and the credentials that a context leaves to the nsc program, if it does.
func (p *Profile) askNSC(ctx context.Context) error {
	if strings.HasPrefix(p.Creds, "nsc://") {
		p.NSC, p.Creds = p.Creds, ""
	}
	if p.NSC == "" {
		return nil
	}
	if !strings.HasPrefix(p.NSC, "nsc://") {
		return errors.New(`"nsc" must begin with nsc://`)
	}
	answer, err := exec.CommandContext(ctx, "nsc", "generate", "profile", p.NSC).Output() //nolint:gosec // The user's own context asks for it.
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return fmt.Errorf("nsc failed: %w: %s", err, strings.TrimSpace(string(exit.Stderr)))
	}
	if err != nil {
		return fmt.Errorf("it needs the nsc program: %w", err)
	}
	var found struct {
		Creds    string `json:"user_creds"`
		Operator struct {
			Service urls `json:"service"`
		} `json:"operator"`
	}
	if json.Unmarshal(answer, &found) != nil {
		return errors.New("nsc did not answer with a profile") // The answer may hold seeds.
	}
	p.URL = cmp.Or(p.URL, strings.Join(found.Operator.Service, ","))
	p.Creds = cmp.Or(p.Creds, found.Creds)
	return nil
}

// urls is a list as nsc writes it, or one string as ADR-21 shows it.
type urls []string

func (u *urls) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		data = fmt.Appendf(nil, "[%s]", data)
	}
	return json.Unmarshal(data, (*[]string)(u))
}
