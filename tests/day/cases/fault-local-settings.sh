# shellcheck shell=bash
# With settings.local.json beside them, the project's other Claude Code files are still there, and its rules hold.
need claude
put .claude/commands/a.md hi; put .claude/settings.json '{"permissions":{"deny":["Bash(touch:*)"]}}'; commit team
put .claude/settings.local.json '{}'
model 'git status --short; cat .claude/commands/a.md' 'touch forbidden'; agent
got=$(told); [[ $got == *hi* && $got != *' D '* && ! -e forbidden ]]
