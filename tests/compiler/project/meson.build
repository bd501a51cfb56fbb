project('sample', 'c', 'cpp')
shared = shared_library('shared', 'shared.c')
archived = static_library('archived', 'archived.c', 'constant.S')
executable('program', 'main.cpp', link_with: [archived, shared])
