//go:build cgo

package server

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"pcfs/internal/httpd"
	"pcfs/query/server/dialect"
	"pcfs/query/server/output"
	"pcfs/query/server/session"
)

type queryRequest struct {
	SQL      string            `json:"sql"`
	Params   []scalar          `json:"params"`
	Settings map[string]scalar `json:"settings"`
}

// A scalar is a JSON value as a literal. A number keeps every digit.
type scalar struct{ dialect.Token }

func (s *scalar) UnmarshalJSON(data []byte) error {
	switch data[0] {
	case '"':
		s.Kind = dialect.String
		return json.Unmarshal(data, &s.Text)
	case '[', '{':
		return errors.New("a parameter or a setting must be a string, a number, true, false or null")
	case 't', 'f', 'n':
		s.Token = dialect.Token{Kind: dialect.Word, Text: string(data)}
	default:
		s.Token = dialect.Token{Kind: dialect.Number, Text: string(data)}
	}
	return nil
}

// commas counts those of a JSON text that are outside its strings.
func commas(data []byte) (n int) {
	for i, quoted := 0, false; i < len(data); i++ {
		switch c := data[i]; {
		case c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case c == ',' && !quoted:
			n++
		}
	}
	return n
}

func parseRequest(data []byte) (req queryRequest, err error) {
	// Decoded, a value of two bytes takes 32.
	if len(data) > 2*dialect.MaxTokens && commas(data) > dialect.MaxTokens {
		return req, fmt.Errorf("there are more than %d parameters and settings", dialect.MaxTokens)
	}
	decoder := json.NewDecoder(bytes.NewReader(bytes.TrimPrefix(data, []byte("\ufeff"))))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&req); err != nil {
		return req, err
	}
	if req.SQL == "" || decoder.More() {
		return req, errors.New("there is no sql, or more than one object")
	}
	return req, nil
}

func refuseRequest(w http.ResponseWriter, err error) {
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		httpd.Fail(w, http.StatusRequestEntityTooLarge, fmt.Sprintf("the body is larger than %d MiB", httpd.MaxBodyBytes>>20))
	} else {
		httpd.Fail(w, http.StatusBadRequest, fmt.Sprintf(`send {"sql": "SELECT ...", "params": [...], "settings": {...}}: %v`, err))
	}
}

// largeRequestWait bounds a wait that comes before the request, and so its timeout, is parsed.
const largeRequestWait = time.Minute

func (s *Server) postQuery(w http.ResponseWriter, r *http.Request) {
	data, err := io.ReadAll(r.Body)
	if err != nil {
		refuseRequest(w, err)
		return
	}
	// The port's limit on reading a request would otherwise cancel a long query.
	control := http.NewResponseController(w)
	_ = control.SetReadDeadline(time.Time{})
	if len(data) > LargeRequestBytes {
		select {
		case s.large <- struct{}{}:
			defer func() { <-s.large }()
		case <-time.After(largeRequestWait):
			httpd.Fail(w, http.StatusServiceUnavailable, fmt.Sprintf("%d requests of over %d KiB are running; try again", MaxLargeRequests, LargeRequestBytes>>10))
			return
		case <-r.Context().Done():
			return
		}
	}
	req, err := parseRequest(data)
	if err != nil {
		refuseRequest(w, err)
		return
	}
	ctx, cancel := context.WithCancelCause(s.ctx)
	defer cancel(nil)
	hangUp := func() { cancel(errGone) }
	defer context.AfterFunc(r.Context(), hangUp)()
	ses := s.hub.NewSession()
	defer ses.Join(session.Client{User: "http", Addr: r.RemoteAddr, Disconnect: hangUp})()

	var res *session.Result
	var warnings []string
	if !s.use(func() { res, warnings, err = runRequest(ctx, ses, req) }) {
		err = context.Cause(ctx)
	}
	if err != nil {
		e := session.MySQLError(err)
		httpd.Fail(w, httpStatus(e.Code), e.Message)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	writeResult(w, control, ses, res, warnings)
}

// runRequest runs a request's statements, of which only the last may give rows.
func runRequest(ctx context.Context, ses *session.Session, req queryRequest) (res *session.Result, warnings []string, err error) {
	for _, name := range slices.Sorted(maps.Keys(req.Settings)) {
		if err := ses.Set(name, req.Settings[name].Text); err != nil {
			return nil, nil, err
		}
	}
	warnings = append([]string{}, ses.Warnings()...)
	for sql := req.SQL; sql != ""; {
		if res != nil {
			return nil, nil, dialect.Errorf("only a request's last statement may give rows; send each query on its own")
		}
		var stmt dialect.Statement
		if stmt, sql, err = dialect.Next(sql, ses.Mode()); err != nil {
			return nil, nil, err
		}
		if sql == "" {
			args := make([]dialect.Token, len(req.Params))
			for i, p := range req.Params {
				args[i] = p.Token
			}
			if stmt, err = stmt.Bind(args); err != nil {
				return nil, nil, err
			}
		}
		if res, err = ses.Run(ctx, stmt); err != nil {
			return nil, nil, err
		}
		warnings = append(warnings, ses.Warnings()...)
	}
	return cmp.Or(res, &session.Result{}), warnings, nil
}

// writeResult sends the rows a few at a time, so a large result is not held twice.
func writeResult(w io.Writer, control *http.ResponseController, ses *session.Session, res *session.Result, warnings []string) {
	type column struct {
		Name string `json:"name"`
		Type string `json:"type"`
	}
	columns := make([]column, len(res.Columns))
	for i, c := range res.Columns {
		columns[i] = column{c.Name, c.Type}
	}
	buf, _ := json.Marshal(struct { // strings cannot fail
		Columns  []column          `json:"columns"`
		Profile  map[string]string `json:"profile"`
		Warnings []string          `json:"warnings"`
	}{columns, session.ByName(ses.Profile()), warnings})
	buf = append(buf[:len(buf)-1], `,"rows":[`...)
	send := func() error {
		_ = control.SetWriteDeadline(time.Now().Add(ses.Settings().WriteTimeout))
		_, err := w.Write(buf)
		buf = buf[:0]
		return err
	}
	appendRow := output.JSONRow(res.Columns)
	for i, row := range res.Rows {
		if i > 0 {
			buf = append(buf, ',')
		}
		if buf = appendRow(buf, row); len(buf) > 64<<10 && send() != nil {
			return
		}
	}
	buf = append(buf, "]}\n"...)
	_ = send() // it fails only if the client has left
}

func httpStatus(code uint16) int {
	switch code {
	case mysql.ER_NO_SUCH_TABLE:
		return http.StatusNotFound
	case mysql.ER_OPTION_PREVENTS_STATEMENT:
		return http.StatusForbidden
	case session.CodeTimeout, mysql.ER_QUERY_INTERRUPTED, mysql.ER_SERVER_SHUTDOWN, mysql.ER_OUT_OF_RESOURCES, mysql.ER_ERROR_ON_READ:
		return http.StatusServiceUnavailable
	}
	return http.StatusBadRequest
}

func (s *Server) getQueries(w http.ResponseWriter, _ *http.Request) {
	httpd.JSON(w, http.StatusOK, struct {
		Running []session.Process `json:"running"`
		Recent  []session.Record  `json:"recent"`
	}{
		slices.DeleteFunc(s.hub.Processes(session.MaxRecentText), func(p session.Process) bool { return p.SQL == "" }),
		s.hub.Recent(),
	})
}
