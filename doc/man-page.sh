#!/bin/sh
# Makes a man page from a page of the manual: man-page.sh NAME.SECTION 'PACKAGE VERSION' PAGE.md SUMMARY
set -eu
output=$1 package=$2 page=$3 summary=$4
file=${output##*/}
name=${file%.*} section=${file##*.}

# The title gives way to NAME, headings move up a level, and a link to another page becomes that page's name.
# shellcheck disable=SC2016  # the backquotes are Markdown's
body=$(sed -E '
    /^```/,/^```/b
    1s/^# .*/# DESCRIPTION/
    s/^## (.*)/# \U\1/
    s/^###/##/
    s/\[([^]]*)\]\(module\.md[^)]*\)/\1 (see **pam_k8s_oidc**(8))/g
    s/\[([^]]*)\]\(config\.md[^)]*\)/\1 (see **k8s_oidc.yaml**(5))/g
    s/\[([^]]*)\]\(command\.md[^)]*\)/\1 (see **pam-k8s-oidc**(1))/g
    s/\[([^]]*)\]\(#[^)]*\)/\1/g
    s/\[([^]]*)\]\(\.\.\/([^)#]*)[^)]*\)/\1 (see *\2*)/g
    s/\[([^]]*)\]\(([a-z-]*\.md)[^)]*\)/\1 (see *doc\/\2*)/g
' "$page")
others=$(printf '**%s**(%s), ' pam-k8s-oidc 1 k8s_oidc.yaml 5 pam_k8s_oidc 8 | sed "s/\*\*$name\*\*($section), //")

markdown="# NAME

$name - $summary

$body

# SEE ALSO

$others**pam**(7)

The rest of the manual is in *doc/*, which Debian installs under */usr/share/doc/libpam-k8s-oidc*."

# lowdown reads an underscore inside a word as emphasis, so underscores pass through it in disguise.
roff=$(printf '%s\n' "$markdown" | sed 's/_/%5F/g' | "${LOWDOWN:-lowdown}" -s -Tman --out-no-smarty \
    -M "title=$(echo "$name" | tr '[:lower:]' '[:upper:]')" -M "section=$section" -M "source=$package")

# For a terminal: literals in bold, examples indented, and names that can be searched for and pasted.
printf '%s\n' "$roff" | sed '
    s/%5F/_/g
    s/\\fC/\\fB/g
    /^\./!s/-/\\-/g
    /^\.TH/a .nh\n.ad l
    /^\.EX/i .RS 4
    /^\.EE/a .RE\n.nh
' >"$output"
