# Sourced by the scripts that build with other flags. The copy is kept, so that the next build is short.
enter_copy() {
    mkdir -p "build/$1"
    git ls-files -z --cached --others --exclude-standard | xargs -0 cp -a --parents -t "build/$1"
    cd "build/$1"
}
