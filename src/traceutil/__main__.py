from traceutil.cli.main import run

run()
