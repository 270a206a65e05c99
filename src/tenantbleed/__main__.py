from tenantbleed.cli.main import main

main()
