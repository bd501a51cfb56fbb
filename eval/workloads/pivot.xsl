<?xml version="1.0"?>
<!-- Sorts the generated rows.xml, and joins the fields of each row. -->
<xsl:stylesheet version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform">
  <xsl:template match="/">
    <out>
      <xsl:for-each select="//r">
        <xsl:sort select="@k"/>
        <p n="{count(*)}-{string-length(.)}">
          <xsl:for-each select="*">
            <xsl:value-of select="concat(substring(., 2), '|', normalize-space(../@k))"/>
          </xsl:for-each>
        </p>
      </xsl:for-each>
    </out>
  </xsl:template>
</xsl:stylesheet>
