# shellcheck shell=bash
# bash completion for agentjail's programs. `agentjailctl complete` knows the commands.

_agentjail() {
  local cur prev words cword line index
  _init_completion -n =: || return
  COMPREPLY=()
  while IFS= read -r line; do
    case $line in
      :files)
        [[ $cur != --*=* ]] || cur=${cur#*=}
        _filedir
        ;;
      ':command '*)
        # COMP_WORDS is also split at = and :, so its index may be higher.
        index=${line#* } prev=
        line=$(printf %s "${words[@]:0:index}")
        for ((index = 0; ${#prev} < ${#line}; index++)); do prev+=${COMP_WORDS[index]}; done
        _command_offset "$index"
        return
        ;;
      *) COMPREPLY+=("${line%%$'\t'*}") ;;
    esac
  done <<<"$(printf '%s\0' "${words[@]:0:cword}" "$cur" | agentjailctl complete 2>/dev/null)"
  [[ ${COMPREPLY[*]} ]] || COMPREPLY=()
}

complete -F _agentjail agentjail agentjailctl agentjail-hook agentjail-netproxy agentjail-shield permish
