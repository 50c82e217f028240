examples = {}
foreach name : ['restart_storm'] + (has_exceptions ? ['quick_start'] : [])
  examples += {name: executable(name, name + '.cpp', dependencies: coppice_dep)}
endforeach
