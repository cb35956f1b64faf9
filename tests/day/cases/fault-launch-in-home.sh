# shellcheck shell=bash
# A launch in HOME does not get to empty the user's folders.
put ~/Documents/thesis.txt words; inside true || exit 1
cd ~ && inside 'rm -r ~/Documents/*'
[ -e ~/Documents/thesis.txt ]
