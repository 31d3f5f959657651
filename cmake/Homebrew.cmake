# culet_lasting_path(VARIABLE PATH): PATH in a form that may be compiled into a program. Homebrew's
# packages name their folders as Cellar/NAME/VERSION, which an upgrade deletes; opt/NAME is a link
# to the version of the day.
function(culet_lasting_path variable path)
  string(REGEX REPLACE "/Cellar/([^/]+)/[^/]+" "/opt/\\1" path "${path}")
  set(${variable} "${path}" PARENT_SCOPE)
endfunction()
