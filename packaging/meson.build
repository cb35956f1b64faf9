data = get_option('datadir')
install_data('apparmor/agentjail', install_dir: data / 'agentjail/apparmor')
install_data('completions/_agentjail', install_dir: data / 'zsh/site-functions')

# bash and fish look for a file with the command's name.
foreach program : ['agentjail', 'agentjailctl', 'agentjail-hook', 'agentjail-netproxy', 'agentjail-shield', 'permish']
  install_data('completions/agentjail.bash', rename: program, install_dir: data / 'bash-completion/completions')
  install_data('completions/agentjail.fish', rename: program + '.fish', install_dir: data / 'fish/vendor_completions.d')
endforeach
