package wire

import (
	"encoding/json"
	"fmt"
)

// Info is the argument of a server's INFO frame.
type Info struct {
	ServerID     string   `json:"server_id"`
	ServerName   string   `json:"server_name"`
	Version      string   `json:"version"`
	Cluster      string   `json:"cluster"`
	Domain       string   `json:"domain"`
	ClientID     uint64   `json:"client_id"`
	ClientIP     string   `json:"client_ip"`
	MaxPayload   int64    `json:"max_payload"`
	Headers      bool     `json:"headers"`
	JetStream    bool     `json:"jetstream"`
	APILevel     int      `json:"api_lvl"`
	AuthRequired bool     `json:"auth_required"`
	TLSRequired  bool     `json:"tls_required"`
	TLSAvailable bool     `json:"tls_available"`
	Nonce        string   `json:"nonce"`
	ConnectURLs  []string `json:"connect_urls"`
	LameDuck     bool     `json:"ldm"`
}

// ParseInfo decodes the argument of an INFO frame.
func ParseInfo(text []byte) (*Info, error) {
	info := new(Info)
	if err := json.Unmarshal(text, info); err != nil {
		return nil, fmt.Errorf("%w: unreadable INFO: %w", ErrProtocol, err)
	}
	return info, nil
}

// Connect is the argument of a client's CONNECT frame.
type Connect struct {
	Verbose      bool   `json:"verbose"`
	Pedantic     bool   `json:"pedantic"`
	Headers      bool   `json:"headers"`
	NoResponders bool   `json:"no_responders"`
	Name         string `json:"name,omitempty"`
	Lang         string `json:"lang"`
	Version      string `json:"version"`
	Protocol     int    `json:"protocol"`
	Echo         bool   `json:"echo"`
	TLSRequired  bool   `json:"tls_required,omitempty"`
	Credentials
}

// Credentials are the fields of CONNECT that say who the client is.
type Credentials struct {
	User      string `json:"user,omitempty"`
	Password  string `json:"pass,omitempty"`
	Token     string `json:"auth_token,omitempty"`
	NKey      string `json:"nkey,omitempty"`
	JWT       string `json:"jwt,omitempty"`
	Signature string `json:"sig,omitempty"`
}
