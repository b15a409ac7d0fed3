# Undoes its last call, and then sets the environment variables of a JSON object in base64. IRkernel needs jsonlite too.
function(encoded) {
  before <- getOption("sandhost.env")
  for (name in names(before)) {
    if (is.na(before[[name]])) Sys.unsetenv(name) else do.call(Sys.setenv, as.list(before[name]))
  }
  text <- rawToChar(jsonlite::base64_dec(encoded))
  Encoding(text) <- "UTF-8"
  env <- jsonlite::parse_json(text)
  options(sandhost.env = if (length(env)) Sys.getenv(names(env), unset = NA, names = TRUE))
  if (length(env)) do.call(Sys.setenv, env)
  invisible()
}
