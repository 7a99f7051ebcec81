"""An export behind HTTP. All but `options` needs the extra `server`."""
