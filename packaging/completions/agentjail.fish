# fish completion for agentjail's programs. `agentjailctl complete` knows the commands.

function __agentjail_complete
    set -l words (commandline -opc)
    set -l current (commandline -ct)
    set -l flag (string match -r -- '^--[^=]*=' "$current")
    for line in (printf '%s\0' $words "$current" | agentjailctl complete 2>/dev/null)
        switch $line
            case :files
                set -l path (string replace -r -- '^--[^=]*=' '' "$current")
                printf '%s\n' "$flag"(__fish_complete_path "$path")
            case ':command *'
                set -l skipped (string split ' ' -- $line)[2]
                set -e words[1..$skipped]
                complete --do-complete=(string join ' ' -- (string escape -- $words) "$current")
            case '*'
                printf '%s\n' "$flag$line"
        end
    end
end

for program in agentjail agentjailctl agentjail-hook agentjail-netproxy agentjail-shield permish
    complete --erase --command $program
    complete --command $program --no-files --arguments '(__agentjail_complete)'
end
