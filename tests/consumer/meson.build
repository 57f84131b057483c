project('hello', 'c')

executable('hello', 'hello.c', dependencies: dependency('weft'))
