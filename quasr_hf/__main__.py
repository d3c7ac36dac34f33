from quasr_hf.cli import main

raise SystemExit(main())
