package dialect

import (
	"encoding/binary"
	"encoding/hex"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
	"unsafe"
)

// MaxTokens bounds one statement, and with it the memory that bridging takes.
const MaxTokens = 500_000

// A token can take 32 times the memory of its text. So the tokens of a longer
// text than this are counted first, and none is kept if they are past a limit.
const countFirstBytes = 16 << 10

// A Mode holds the parts of sql_mode that change how text is read.
type Mode struct {
	ANSIQuotes         bool // "x" is a name, not a string
	NoBackslashEscapes bool
}

// ParseMode reads a value of sql_mode.
func ParseMode(sqlMode string) Mode {
	var m Mode
	for flag := range strings.SplitSeq(sqlMode, ",") {
		switch strings.ToUpper(strings.TrimSpace(flag)) {
		case "ANSI", "ANSI_QUOTES":
			m.ANSIQuotes = true
		case "NO_BACKSLASH_ESCAPES":
			m.NoBackslashEscapes = true
		}
	}
	return m
}

// A Statement is the tokens of one statement, with the text they came from.
type Statement struct {
	Tokens []Token
	// Hints holds the content of each /*+ … */ that follows a SELECT.
	Hints  []string
	source string
	mode   Mode
}

// Next reads the first statement of sql. The rest is empty unless it holds
// another. Statements are read one at a time because one may change the mode.
func Next(sql string, mode Mode) (stmt Statement, rest string, err error) {
	l := lexer{src: sql, mode: mode}
	stmt = Statement{source: sql, mode: mode}
	room := min(len(sql)/4+1, 1024)
	if len(sql) > countFirstBytes {
		counter := l
		room = 0
		if err := counter.statement(func(Token) { room++ }); err != nil {
			return stmt, "", err
		}
	}
	stmt.Tokens = make([]Token, 0, room)
	if err := l.statement(func(t Token) { stmt.Tokens = append(stmt.Tokens, t) }); err != nil {
		return stmt, "", err
	}
	stmt.Hints = l.hints
	end := l.pos
	if err := l.skipSeparators(); err != nil || l.pos == len(sql) {
		return stmt, "", err
	}
	return stmt, sql[end:], nil
}

// statement gives each token of the next statement to take.
func (l *lexer) statement(take func(Token)) error {
	if err := l.skipSeparators(); err != nil {
		return err
	}
	for count, depth := 0, 0; ; {
		before := l.pos
		if err := l.skipSpace(); err != nil || l.pos == len(l.src) || l.src[l.pos] == ';' {
			return err
		}
		if count == MaxTokens {
			return Errorf("the statement has more than %d tokens; shorten it", MaxTokens)
		}
		start := l.pos
		switch l.src[start] {
		case '(', '[', '{':
			if depth++; depth > MaxDepth {
				return errTooDeep()
			}
		case ')', ']', '}':
			depth--
		}
		t, err := l.token()
		if err != nil {
			return err
		}
		t.spaced, t.start, t.end = start > before, int32(start), int32(l.pos)
		if t.Is("SQL_NO_CACHE") && l.last.Is("SELECT") {
			l.hint("SET_VAR(enable_query_cache = false)")
			continue
		}
		l.last = t
		count++
		take(t)
	}
}

// String returns the statement as it was written.
func (s Statement) String() string {
	if len(s.Tokens) == 0 {
		return ""
	}
	return s.source[s.Tokens[0].start:s.Tokens[len(s.Tokens)-1].end]
}

// Mode returns the mode in which s was read.
func (s Statement) Mode() Mode { return s.mode }

// Key is equal for statements that have the same text and the same bound values.
func (s Statement) Key() string {
	text := s.String()
	key := append(binary.AppendUvarint(make([]byte, 0, len(text)+64), uint64(len(text))), text...)
	for _, t := range s.Tokens {
		if s.source[t.start] == '?' {
			key = append(binary.AppendUvarint(append(key, byte(t.Kind)), uint64(len(t.Text))), t.Text...)
		}
	}
	return string(key)
}

// Size is about how many bytes of memory s keeps.
func (s Statement) Size() int { return len(s.source) + cap(s.Tokens)*int(unsafe.Sizeof(Token{})) }

// Slice returns the part of s from token i up to token j.
func (s Statement) Slice(i, j int) Statement {
	return Statement{Tokens: s.Tokens[i:j], source: s.source, mode: s.mode}
}

// Params counts the ? marks.
func (s Statement) Params() int {
	n := 0
	for _, t := range s.Tokens {
		if t.Kind == Param {
			n++
		}
	}
	return n
}

// Bind returns s with a literal for each ?. A bound statement and one written
// with literals are then the same query, to DuckDB and to the cache.
func (s Statement) Bind(args []Token) (Statement, error) {
	if want := s.Params(); want != len(args) {
		return s, Errorf("the statement has %d ? marks but %d values were given", want, len(args))
	}
	size := 0
	for _, arg := range args {
		if size += len(arg.Text); size > MaxLength {
			return s, errTooLong()
		}
	}
	s.Tokens = slices.Clone(s.Tokens)
	for i, t := range s.Tokens {
		if t.Kind == Param {
			s.Tokens[i].Kind, s.Tokens[i].Text = args[0].Kind, args[0].Text
			args = args[1:]
		}
	}
	return s, nil
}

type lexer struct {
	src        string
	pos        int
	mode       Mode
	last       Token
	hints      []string
	executable bool // inside /*! … */, whose content MySQL runs
}

func (l *lexer) hint(text string) {
	if len(l.hints) < MaxTokens { // so that they are bounded as tokens are
		l.hints = append(l.hints, text)
	}
}

func (l *lexer) skipSeparators() error {
	for {
		if err := l.skipSpace(); err != nil || !strings.HasPrefix(l.src[l.pos:], ";") {
			return err
		}
		l.pos++
	}
}

func (l *lexer) skipSpace() error {
	lineStart := l.pos == 0
	for l.pos < len(l.src) {
		rest := l.src[l.pos:]
		r, size := utf8.DecodeRuneInString(rest)
		switch {
		case isSpace(r):
			lineStart = lineStart || r == '\n'
			l.pos += size
		case r == '#' || isDashComment(rest, lineStart):
			line, _, _ := strings.Cut(rest, "\n")
			l.pos += len(line)
		case l.executable && strings.HasPrefix(rest, "*/"):
			l.executable = false
			l.pos += 2
		case strings.HasPrefix(rest, "/*!"):
			l.executable = true
			l.pos += 3
			if n := span(rest[3:], isDigit); n >= 5 { // the version that it needs
				l.pos += n
			}
		case strings.HasPrefix(rest, "/*"):
			body, _, closed := strings.Cut(rest[2:], "*/")
			if !closed {
				return l.fail("a comment is not closed with */")
			}
			l.pos += len(body) + 4
			if hint, ok := strings.CutPrefix(body, "+"); ok && l.last.Is("SELECT") {
				l.hint(hint)
			}
		default:
			return nil
		}
	}
	return nil
}

// isDashComment follows MySQL, where 5--1 is 6: a client that writes a negative
// value after a minus sign must not lose the rest of the line. A line that
// starts with --word is a comment all the same, as it is in DuckDB.
func isDashComment(s string, lineStart bool) bool {
	return strings.HasPrefix(s, "--") && (len(s) == 2 || s[2] <= ' ' || lineStart && !isDigit(s[2]) && s[2] != '.')
}

func (l *lexer) fail(reason string) error {
	near, _, _ := strings.Cut(l.src[l.pos:min(l.pos+40, len(l.src))], "\n")
	return Errorf("%s, near %q on line %d", reason, near, 1+strings.Count(l.src[:l.pos], "\n"))
}

func (l *lexer) take(kind Kind, skip, n int) (Token, error) {
	t := Token{Kind: kind, Text: l.src[l.pos+skip : l.pos+skip+n]}
	l.pos += skip + n
	return t, nil
}

func (l *lexer) token() (Token, error) {
	rest := l.src[l.pos:]
	switch c := rest[0]; {
	case c == '`', c == '"' && l.mode.ANSIQuotes:
		return l.name()
	case c == '\'', c == '"':
		text, err := l.quoted(!l.mode.NoBackslashEscapes)
		return Token{Kind: String, Text: text, quote: c}, err
	case c == '?':
		return l.take(Param, 0, 1)
	case c == '$':
		return Token{}, l.fail("$ starts neither a string nor a parameter here; use '…' or ?")
	case strings.HasPrefix(rest, "@@"):
		return l.take(SysVar, 2, span(rest[2:], func(c byte) bool { return c == '.' || isWordByte(c) }))
	case c == '@' && wordLength(rest[1:]) > 0:
		return l.take(UserVar, 1, wordLength(rest[1:]))
	}
	word := wordLength(rest)
	qualified := rest[0] == '.' && l.last.IsName() && int(l.last.end) == l.pos && wordLength(rest[1:]) > span(rest[1:], isDigit)
	if n := numberLength(rest); n > 0 && n >= word && !qualified {
		return l.take(Number, 0, n)
	}
	if word > 0 {
		return l.word(rest[:word])
	}
	if n := symbolLength(rest); n > 0 {
		return l.take(Symbol, 0, n)
	}
	return Token{}, l.fail("unexpected character")
}

// word reads a bare word, or a literal that starts like one.
func (l *lexer) word(w string) (Token, error) {
	if len(w) > 2 && w[:2] == "0x" && span(w[2:], isHexDigit) == len(w)-2 {
		return l.take(Hex, 2, len(w)-2)
	}
	after := l.src[l.pos+len(w):]
	if w[0] == '_' {
		after = strings.TrimLeft(after, " ")
	}
	if !strings.HasPrefix(after, "'") {
		return l.take(Word, 0, len(w))
	}
	prefix := strings.ToLower(w)
	if !slices.Contains([]string{"x", "b", "n", "e", "_binary", "_utf8", "_utf8mb3", "_utf8mb4"}, prefix) {
		return l.take(Word, 0, len(w))
	}
	l.pos = len(l.src) - len(after)
	text, err := l.quoted(!l.mode.NoBackslashEscapes)
	if err != nil {
		return Token{}, err
	}
	switch prefix {
	case "x":
		data, err := hex.DecodeString(text)
		if err != nil {
			return Token{}, Errorf("x'…' takes pairs of hexadecimal digits")
		}
		return Token{Kind: Bytes, Text: string(data)}, nil
	case "b":
		return Cast(text, "BIT"), nil
	case "_binary":
		return Token{Kind: Bytes, Text: text}, nil
	}
	return Text(text), nil
}

func (l *lexer) name() (Token, error) {
	text, err := l.quoted(false)
	if err == nil && !validName(text) {
		err = Errorf("%q is not a name: it is empty, holds NUL or is not UTF-8", text)
	}
	return Token{Kind: Name, Text: text}, err
}

func validName(s string) bool { return s != "" && utf8.ValidString(s) && !strings.Contains(s, "\x00") }

// quoted reads up to the mark that matches the one at l.pos.
func (l *lexer) quoted(backslashes bool) (string, error) {
	mark := l.src[l.pos]
	var text strings.Builder
	for i := l.pos + 1; i < len(l.src); i++ {
		c, more := l.src[i], i+1 < len(l.src)
		switch {
		case c == mark && more && l.src[i+1] == mark:
			i++
		case c == mark:
			l.pos = i + 1
			return text.String(), nil
		case c == '\\' && backslashes && more:
			i++
			c = l.src[i]
			if at := strings.IndexByte("0bnrtZ", c); at >= 0 {
				c = "\x00\b\n\r\t\x1a"[at]
			} else if c == '%' || c == '_' { // kept for LIKE
				text.WriteByte('\\')
			}
		}
		text.WriteByte(c)
	}
	return "", l.fail("the quote " + string(mark) + " is not closed")
}

func symbolLength(s string) int {
	if strings.IndexByte("(),.[]{}+%", s[0]) >= 0 {
		return 1
	}
	if strings.HasPrefix(s, "<@") && (len(s) == 2 || !isWordByte(s[2]) && s[2] != '@') {
		return 2
	}
	for _, op := range [...]string{
		"!~~*", "<=>", "->>", "<->", "!~~", "~~*", "~~~", "->", "::", ":=", "=>", "<=", ">=", "<>", "!=", "==",
		"||", "&&", "<<", ">>", "**", "//", "~~", "!~", "^@", "@>",
	} {
		if strings.HasPrefix(s, op) {
			return len(op)
		}
	}
	if strings.IndexByte("-*/<>=!~^&|:@", s[0]) >= 0 {
		return 1
	}
	return 0
}

func numberLength(s string) int {
	n := digitsLength(s)
	if n < len(s) && s[n] == '.' {
		fraction := digitsLength(s[n+1:])
		if n+fraction == 0 {
			return 0
		}
		n += 1 + fraction
	}
	if n > 0 && n+1 < len(s) && s[n]|0x20 == 'e' {
		at := n + 1
		if s[at] == '+' || s[at] == '-' {
			at++
		}
		if exponent := span(s[at:], isDigit); exponent > 0 {
			return at + exponent
		}
	}
	return n
}

// digitsLength measures digits that may be grouped as in 1_000.
func digitsLength(s string) int {
	n := span(s, isDigit)
	for n > 0 && n+1 < len(s) && s[n] == '_' && isDigit(s[n+1]) {
		n += 1 + span(s[n+1:], isDigit)
	}
	return n
}

func wordLength(s string) int {
	for i, r := range s {
		if r < utf8.RuneSelf && !isWordByte(byte(r)) || r == utf8.RuneError || isSpace(r) {
			return i
		}
	}
	return len(s)
}

func span(s string, in func(byte) bool) int {
	n := 0
	for n < len(s) && in(s[n]) {
		n++
	}
	return n
}

// isSpace includes the byte order mark, which editors put at a file's start.
func isSpace(r rune) bool    { return unicode.IsSpace(r) || r == '\ufeff' }
func isDigit(c byte) bool    { return '0' <= c && c <= '9' }
func isHexDigit(c byte) bool { return isDigit(c) || 'a' <= c|0x20 && c|0x20 <= 'f' }
func isWordByte(c byte) bool {
	return isDigit(c) || 'a' <= c|0x20 && c|0x20 <= 'z' || c == '_' || c == '$'
}
