package cli

import (
	"fmt"
	"os"
	"strings"

	"github.com/alecthomas/kong"
	"github.com/willabides/kongplete"
)

// Each script runs the program with the line so far in COMP_LINE, which
// kongplete answers, and offers file names where it has no answer.
var completionScripts = map[string]string{
	// A function, as `complete -C` gets no COMP_LINE after sudo.
	"bash": `_PROGRAM() {
	mapfile -t COMPREPLY < <(COMP_LINE=${COMP_LINE:0:COMP_POINT} "${1/#\~/$HOME}" 2>/dev/null)
}
complete -o default -F _PROGRAM PROGRAM
`,
	// It works both from $fpath and when sourced.
	"zsh": `#compdef PROGRAM
_PROGRAM() {
	local -a matches=(${(f)"$(COMP_LINE="${words[1,CURRENT-1]} $PREFIX" ${~words[1]} 2>/dev/null)"})
	compset -P '--*='
	compadd -a matches || _default
}
if [[ $funcstack[1] == _PROGRAM ]]; then _PROGRAM; else compdef _PROGRAM PROGRAM; fi
`,
	"fish": `function __PROGRAM
	set -lx COMP_LINE (commandline -cp | string join ' ')
	set -l flag (string match -r -- '^--.*=' (commandline -ct); or echo)
	string join \n -- $flag(PROGRAM 2>/dev/null)
end
complete -c PROGRAM -a '(__PROGRAM)'
`,
}

type completionFlag string

// BeforeReset is the hook that --help uses too, which comes before required arguments are missed.
func (completionFlag) BeforeReset(app *kong.Kong, ctx *kong.Context, path *kong.Path) error {
	shell := fmt.Sprint(ctx.FlagValue(path.Flag))
	script, ok := completionScripts[shell]
	if !ok {
		return fmt.Errorf("--completion is %q, and must be bash, zsh or fish", shell)
	}
	fmt.Fprint(app.Stdout, strings.ReplaceAll(script, "PROGRAM", app.Model.Name))
	app.Exit(0)
	return nil
}

// answerShell ends the program if a completion script has run it.
func answerShell(parser *kong.Kong) {
	if os.Getenv("COMP_LINE") == "" {
		return
	}
	// A default command's flags are typed without its name.
	if top := parser.Model.Node; top.DefaultCmd != nil {
		top.Flags = append(top.Flags, top.DefaultCmd.Flags...)
	}
	kongplete.Complete(parser)
}
